name: upload-artifact
description: Stands in for actions/upload-artifact. As there, hidden files and execute bits are lost.
inputs:
  name: {description: The artifact.}
  path: {description: The folder to upload.}
  retention-days: {description: Ignored.}
  overwrite: {description: Ignored.}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        NAME: ${{ inputs.name }}
        FOLDER: ${{ inputs.path }}
      run: |
        "$RIG_PYTHON_BIN/python" -IS - <<'END'
        import os, pathlib, zipfile
        folder, run = pathlib.Path(os.environ["FOLDER"]), pathlib.Path(os.environ["RIG_ARTIFACTS"], os.environ["GITHUB_RUN_ID"])
        names = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
        if names := [name for name in names if not any(part.startswith(".") for part in name.parts)]:
            run.mkdir(parents=True, exist_ok=True)
            with zipfile.ZipFile(partial := run / os.environ["NAME"], "w") as archive:
                for name in names:
                    archive.write(folder / name, name)
            partial.rename(f"{partial}.zip")
        END
