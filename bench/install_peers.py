"""Install the peers, each in its own environment under bench/.peers. Turnlane needs none of them."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent / ".peers"
PYTHON_PACKAGES = {
    "restate": ["restate-sdk==1.5.5", "hypercorn==0.18.0", "uvloop", "aiohttp"],
    "dbos": ["dbos==3.9.0", "flask", "gunicorn", "urllib3"],
    "langgraph": [
        *(
            "langgraph==1.3.6",
            "langchain==1.7.1",
            "langchain-openai==1.8.11",
            "langgraph-checkpoint-postgres",
        ),
        *("psycopg[binary,pool]", "aiohttp", "uvloop"),
    ],
    "aegra": ["aegra-api==0.11.0", "setuptools<80", "uvloop", "httptools"],
}
RESTATE_SERVER = "@restatedev/restate-server@1.8.1"


def is_installed(peer):
    return (FOLDER / peer / "installed").exists()


def peer_python(peer):
    return FOLDER / peer / "bin" / "python"


def install(peer, python):
    folder = FOLDER / peer
    shutil.rmtree(folder, ignore_errors=True)
    subprocess.run([python, "-m", "venv", folder], check=True)
    subprocess.run([peer_python(peer), "-m", "pip", "install", "-q", *PYTHON_PACKAGES[peer]], check=True)
    if peer == "restate":
        # The package's only install script reports the download to its makers.
        options = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefix", folder]
        subprocess.run(["npm", "install", *options, RESTATE_SERVER], check=True)
    (folder / "installed").touch()


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.install_peers", description=__doc__)
    parser.add_argument(
        "peers", nargs="*", metavar="PEER", help=f"{', '.join(PYTHON_PACKAGES)} (default: all)"
    )
    parser.add_argument("--aegra-python", default="python3.12", help="Aegra needs Python 3.12 or later")
    arguments = parser.parse_args()
    if unknown := set(arguments.peers) - set(PYTHON_PACKAGES):
        parser.error(f"there is no peer {min(unknown)}. Choose from {', '.join(PYTHON_PACKAGES)}.")
    failed = False
    for peer in arguments.peers or PYTHON_PACKAGES:
        try:
            install(peer, arguments.aegra_python if peer == "aegra" else sys.executable)
            print(f"Installed {peer}.", file=sys.stderr)
        except (OSError, subprocess.CalledProcessError) as error:
            failed = True
            print(f"Could not install {peer}: {error}. See --help.", file=sys.stderr)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
