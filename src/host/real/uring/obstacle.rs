//! Why io_uring cannot be used, and what would remove the cause.

use std::{fs, io};

use rustix::process::{Resource, getrlimit};

use crate::host::real::Reason;

const OLDEST_KERNEL: (u32, u32) = (5, 10);
/// glommio insists on it.
const MIN_LOCKED_MEMORY: u64 = 512 << 10;
const RAISE: &str = "raise it with `ulimit -l` or systemd's LimitMEMLOCK";

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Obstacle {
    pub reason: Reason,
    pub cause: String,
}

impl Obstacle {
    /// From the error of setting up a ring. The kernel gives the same few for many causes.
    pub(super) fn of(error: io::Error) -> Self {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let is_filtered = |line: &str| line.split_whitespace().eq(["Seccomp:", "2"]);
        let is_filtered = read("/proc/self/status").lines().any(is_filtered);
        let sysctl = read("/proc/sys/kernel/io_uring_disabled");
        Self::explain(&error, is_filtered, sysctl.trim())
    }

    fn explain(error: &io::Error, is_filtered: bool, sysctl: &str) -> Self {
        let (reason, cause) = match error.raw_os_error() {
            Some(libc::EPERM) if ["1", "2"].contains(&sysctl) => (
                Reason::Sysctl,
                format!("io_uring is denied, because the sysctl kernel.io_uring_disabled is {sysctl}"),
            ),
            Some(libc::EPERM | libc::ENOSYS) if is_filtered => (
                Reason::Seccomp,
                "io_uring is denied under this process's seccomp profile, as it is by default in a container".into(),
            ),
            Some(libc::ENOSYS) => (Reason::Kernel, "this kernel has no io_uring".into()),
            Some(libc::ENOMEM) => (
                Reason::Memlock,
                format!("io_uring needs more locked memory than this user has left under the limit; {RAISE}"),
            ),
            _ => {
                let error = error.to_string();
                let error = error.lines().next().unwrap_or_default();
                (Reason::Error, format!("io_uring cannot be set up: {error}"))
            }
        };
        Self { reason, cause }
    }
}

pub(super) fn check_kernel() -> Result<(), Obstacle> {
    judge_kernel(&rustix::system::uname().release().to_string_lossy())
}

fn judge_kernel(release: &str) -> Result<(), Obstacle> {
    let mut numbers = release
        .split(|character: char| !character.is_ascii_digit())
        .map(|digits| digits.parse().unwrap_or(0));
    let (major, minor) = OLDEST_KERNEL;
    match (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) >= OLDEST_KERNEL {
        true => Ok(()),
        false => Err(Obstacle {
            reason: Reason::Kernel,
            cause: format!("io_uring needs Linux {major}.{minor} or later, and this is {release}"),
        }),
    }
}

pub(super) fn check_locked_memory() -> Result<(), Obstacle> {
    match getrlimit(Resource::Memlock).current {
        Some(limit) if limit < MIN_LOCKED_MEMORY => Err(Obstacle {
            reason: Reason::Memlock,
            cause: format!(
                "io_uring needs {} KiB of locked memory and the limit is {} KiB; {RAISE}",
                MIN_LOCKED_MEMORY >> 10,
                limit >> 10
            ),
        }),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernel_releases_compare_as_numbers() {
        for release in ["5.10.0", "5.15.0-91-generic", "6.1-rc1", "10.0"] {
            assert!(judge_kernel(release).is_ok(), "{release}");
        }
        for release in ["4.18.0-553.el8.x86_64", "5.4.0", "5.9.16"] {
            assert!(judge_kernel(release).is_err(), "{release}");
        }
    }

    #[test]
    fn an_error_is_laid_to_its_cause() {
        for (errno, is_filtered, sysctl, reason) in [
            (libc::EPERM, true, "2", Reason::Sysctl),
            (libc::EPERM, false, "1", Reason::Sysctl),
            (libc::EPERM, true, "0", Reason::Seccomp),
            (libc::ENOSYS, true, "", Reason::Seccomp),
            (libc::ENOSYS, false, "", Reason::Kernel),
            (libc::ENOMEM, true, "0", Reason::Memlock),
            (libc::EACCES, true, "0", Reason::Error),
        ] {
            let error = io::Error::from_raw_os_error(errno);
            let obstacle = Obstacle::explain(&error, is_filtered, sysctl);
            assert_eq!(obstacle.reason, reason, "{error}");
        }
    }
}
