# Read by each bash of a job, through BASH_ENV. With no network, the tests' own Python stands in for installing torch.
if [[ ${INPUT_INSTALL_EXECUTORCH:-} == true ]] && grep -qa /install.sh /proc/$$/cmdline; then
  echo "The rig provides torch"
  export INPUT_PYTHON=$RIG_PYTHON
fi
