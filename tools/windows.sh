#!/bin/sh
# Runs Windows Python under Wine: `tools/windows.sh -m pytest ...`. The first call builds it in .env-windows.
set -eu
cd "$(dirname "$0")/.."
env="$PWD/.env-windows"
python="$env/python"

command -v wine >/dev/null || { echo "Install Wine first. On Debian: apt-get install wine wine64"; exit 1; }

# Without Mono and Gecko, Wine has nothing to download. Microsoft's own C runtime comes with Python.
export WINEDLLOVERRIDES="mscoree,mshtml,winemenubuilder.exe=;ucrtbase=n,b" WINEDEBUG=-all WINEPREFIX="$env/wine"
export WINEPATH="Z:$python;Z:$python/Library/bin"
export PROJ_NETWORK=OFF SDM_GBIF_URL=offline SDM_CHELSA_URL=offline SDM_WORLDCLIM_URL=offline
export LC_ALL=C.UTF-8  # for names of files only: Python still has Windows's code page
unset PYTHONPATH PYTHONHOME PROJ_DATA PROJ_LIB GDAL_DATA GDAL_DRIVER_PATH CPL_ZIP_ENCODING DISPLAY

if ! cmp -s tools/environments/windows.txt "$env/.ready"; then
    conda=${CONDA:-$(command -v micromamba || command -v mamba || command -v conda)} ||
        { echo "Install micromamba, mamba or conda first."; exit 1; }
    rm -rf "$env"
    "$conda" create -q -y -p "$env/host" --override-channels -c conda-forge python=3.12 pip
    CONDA_OVERRIDE_WIN=10 "$conda" create -q -y -p "$python" --platform win-64 --override-channels -c conda-forge python=3.12
    rm -rf "$python/lib"  # to Wine it is the same folder as Lib
    "$env/host/bin/python" -m pip install -q --no-compile --platform win_amd64 --only-binary :all: \
        --target "$python/Lib/site-packages" -r tools/environments/windows.txt
    # Wine 8 has neither WMI's queries nor CopyFile2. Python does without both.
    rm "$python/DLLs/_wmi.pyd"
    echo "import _winapi; del _winapi.CopyFile2" >"$python/Lib/site-packages/sitecustomize.py"
    wine winecfg -v win10
    cp tools/environments/windows.txt "$env/.ready"
fi

# Python under Wine can write only to pipes, and a pipeline forgets all but its last status.
status="$env/status.$$"
{ : | wine "$python/python.exe" "$@" 2>&1 && echo 0 >"$status" || echo $? >"$status"; } | cat
code=$(cat "$status")
rm "$status"
exit "$code"
