from ci_prof.cli import main

main()
