"""Where the embedded servers keep their data, their sockets and their programs."""

import hashlib
import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from turnlane.client.running import data_folder
from turnlane.config.settings import Settings
from turnlane.core.errors import ConfigError

# A unix socket's path holds about 100 bytes, and goes unquoted into URLs and server options.
_FITS_A_SOCKET = re.compile(r"[A-Za-z0-9_./-]{1,70}")


def make_data_folder(settings: Settings) -> Path:
    folder = data_folder(settings)
    try:
        if not folder.is_dir():
            folder.mkdir(0o700, parents=True, exist_ok=True)
            (folder / ".gitignore").write_text("*\n")  # It holds conversations and a key.
    except OSError as error:
        raise ConfigError(f"Cannot create {folder}: {error.strerror}. Set TURNLANE_DATA_DIR.") from None
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        raise ConfigError(f"This user cannot write to {folder}. Run as its owner, or set TURNLANE_DATA_DIR.")
    return folder


def socket_folder(data: Path) -> Path:
    """The folder for the servers' sockets, which is the same on every start.

    Only this user can enter it, which is the servers' only guard.
    """
    folder = data / "sockets"
    if not _FITS_A_SOCKET.fullmatch(str(folder)):
        digest = hashlib.sha256(os.fsencode(data)).hexdigest()[:16]
        folder = Path(f"/tmp/turnlane-{os.geteuid()}-{digest}")
    return _own_folder(folder, 0o700)


def cache_folder() -> Path:
    # Root runs PostgreSQL as another user, who cannot reach programs in root's home.
    user_cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path("/var/cache" if os.geteuid() == 0 else user_cache) / "turnlane"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    # Service accounts often have no home.
    return _own_folder(Path(f"/var/tmp/turnlane-{os.geteuid()}"), 0o755)


def _own_folder(folder: Path, mode: int) -> Path:
    folder.mkdir(mode, exist_ok=True)
    found = folder.lstat()
    # Anyone can create a name under /tmp before we do.
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
        raise ConfigError(f"{folder} belongs to another user. Remove it, or run Turnlane as that user.")
    folder.chmod(mode)
    return folder
