"""PostgreSQL refuses to run as root. These functions change a child process's user for it.

Neither method adds a system user or changes a directory's mode, and both work under /root.
"""

import ctypes
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

from ftsite.embedded.child_process import libc
from ftsite.errors import UserError

NOBODY_ID = 65534

# From <linux/sched.h>, <linux/prctl.h>, <linux/securebits.h> and <linux/capability.h>.
CLONE_NEWUSER = 0x10000000
PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP = 28, 4
PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE = 47, 2
CAPABILITY_VERSION, CAP_DAC_OVERRIDE = 0x20080522, 1


def prepare_unprivileged_user(cluster_directory: Path) -> Callable[[], None]:
    """Return the `preexec_fn` for PostgreSQL, and chown `cluster_directory` to its user."""
    if os.geteuid() != 0:
        return lambda: None
    for preexec, owner_uid in ((enter_user_namespace, 0), (switch_to_nobody, NOBODY_ID)):
        if _is_supported(preexec):
            if cluster_directory.exists() and cluster_directory.stat().st_uid != owner_uid:
                for path in [*cluster_directory.rglob("*"), cluster_directory]:
                    os.chown(path, owner_uid, -1, follow_symlinks=False)
            return preexec
    raise UserError(
        "PostgreSQL cannot run as root, and this system allows neither user namespaces nor "
        "setuid. Run as a non-root user, or set DATABASE_URL to a running server."
    )


def enter_user_namespace() -> None:
    """Enter a user namespace that maps root to `NOBODY_ID`, keeping ownership of its files."""
    group_id = os.getegid()
    _check_return_code(libc.unshare(CLONE_NEWUSER))
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{NOBODY_ID} 0 1")
    Path("/proc/self/gid_map").write_text(f"{NOBODY_ID} {group_id} 1")


def switch_to_nobody() -> None:
    """Switch to nobody, keeping only CAP_DAC_OVERRIDE. For containers without user namespaces."""
    _check_return_code(libc.prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP, 0, 0, 0))
    os.setgroups([])
    os.setgid(NOBODY_ID)
    os.setuid(NOBODY_ID)
    header = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION, 0)
    effective_permitted_inheritable = (ctypes.c_uint32 * 6)(*[1 << CAP_DAC_OVERRIDE] * 3)
    _check_return_code(libc.capset(header, effective_permitted_inheritable))
    _check_return_code(libc.prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_DAC_OVERRIDE, 0, 0))


def _is_supported(preexec: Callable[[], None]) -> bool:
    try:
        return subprocess.run(["true"], preexec_fn=preexec).returncode == 0
    except subprocess.SubprocessError:
        return False


def _check_return_code(return_code: int) -> None:
    if return_code:
        raise OSError(ctypes.get_errno(), "system call failed")
