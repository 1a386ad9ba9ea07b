"""Saved files: versioned zip archives, written all or nothing."""

import io
import json
import os
import tempfile
import zipfile
import zlib
from pathlib import Path

from dcm_studio.errors import DCMError

MAX_BYTES = 200_000_000
_MANIFEST = "format.json"


def write_atomic(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace `path` with a file that only this user can read, or leave it as it was."""
    path = Path(path)
    try:
        # The folder is private, and on the same disk so that the rename is atomic.
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as folder:
            handle, draft = tempfile.mkstemp(dir=folder)
            with os.fdopen(handle, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(handle)
            Path(draft).replace(path)
    except OSError as error:
        raise DCMError(f"Could not write {path}: {error.strerror or error}. Nothing was changed.") from error


def read_limited(path: str | os.PathLike[str]) -> bytes:
    try:
        _check_size("file", Path(path).stat().st_size)
        return Path(path).read_bytes()
    except OSError as error:
        raise DCMError(f"Could not read {path}: {error.strerror or error}.") from error


def pack(kind: str, version: int, members: dict[str, bytes]) -> bytes:
    members = {_MANIFEST: json.dumps({"kind": kind, "version": version}).encode(), **members}
    _check_size(kind, sum(map(len, members.values())))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            # A bare ZipInfo has a fixed date, so equal content gives equal bytes.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def unpack(content: bytes, kind: str, version: int) -> dict[str, bytes]:
    """The members of an archive of this kind, in this format version or an older one."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _check_size(kind, sum(member.file_size for member in archive.infolist()))
            members = {member.filename: archive.open(member).read(member.file_size) for member in archive.infolist()}
        manifest = json.loads(members.pop(_MANIFEST))
        found, written = manifest["kind"], int(manifest["version"])
    except DCMError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise DCMError(f"This is not a DCM Studio {kind} file, or it is damaged or cut short.") from error
    if found != kind:
        raise DCMError(f"This is a DCM Studio {found} file, not a {kind} file.")
    if written > version:
        raise DCMError(
            f"A newer DCM Studio wrote this {kind} (format {written}; this release reads up to {version}). "
            "Upgrade to open it."
        )
    return members


def _check_size(kind: str, size: int) -> None:
    if size > MAX_BYTES:
        raise DCMError(f"This {kind} takes {size / 1e6:,.0f} MB. The limit is {MAX_BYTES / 1e6:.0f} MB, unpacked.")
