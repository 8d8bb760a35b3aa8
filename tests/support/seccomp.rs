//! Makes the kernel refuse a system call to a child, as a container or a file system would.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};

/// Where the call's number is in the kernel's `seccomp_data`.
const NUMBER: u32 = 0;

/// Where the low half of an argument is, on a little-endian machine.
const fn argument(index: u32) -> u32 {
    16 + 8 * index
}

#[derive(Clone)]
pub struct Denial(Vec<sock_filter>);

impl Denial {
    pub fn of(call: libc::c_long, errno: i32) -> Self {
        let action = libc::SECCOMP_RET_ERRNO | errno as u32;
        Self::new(&[(NUMBER, BPF_JEQ, call as u32)], action)
    }

    /// As Docker's default profile does.
    pub fn of_io_uring() -> Self {
        Self::of(libc::SYS_io_uring_setup, libc::EPERM)
    }

    /// Kills the process that makes the call.
    pub fn fatal(call: libc::c_long) -> Self {
        let action = libc::SECCOMP_RET_KILL_PROCESS;
        Self::new(&[(NUMBER, BPF_JEQ, call as u32)], action)
    }

    /// Gives the answer of a file system that has none.
    pub fn of_direct_io() -> Self {
        let conditions = [
            (NUMBER, BPF_JEQ, libc::SYS_fcntl as u32),
            (argument(1), BPF_JEQ, libc::F_SETFL as u32),
            (argument(2), BPF_JSET, libc::O_DIRECT as u32),
        ];
        Self::new(&conditions, libc::SECCOMP_RET_ERRNO | libc::EINVAL as u32)
    }

    /// A call that meets every condition gets `action`.
    fn new(conditions: &[(u32, u32, u32)], action: u32) -> Self {
        let step = |code: u32, k, skip_if_false: usize| sock_filter {
            code: code as u16,
            jt: 0,
            jf: skip_if_false as u8,
            k,
        };
        let mut steps = Vec::new();
        for (index, &(place, test, value)) in conditions.iter().enumerate() {
            let to_the_last = 2 * (conditions.len() - index) - 1;
            steps.push(step(BPF_LD | BPF_W | BPF_ABS, place, 0));
            steps.push(step(BPF_JMP | test | BPF_K, value, to_the_last));
        }
        steps.extend([action, libc::SECCOMP_RET_ALLOW].map(|k| step(BPF_RET | BPF_K, k, 0)));
        Self(steps)
    }

    pub fn impose(mut self, command: &mut Command) {
        let install = move || {
            let program = libc::sock_fprog {
                len: self.0.len() as u16,
                filter: self.0.as_mut_ptr(),
            };
            rustix::thread::set_no_new_privs(true)?;
            let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
            // SAFETY: the program and its steps outlive the call, which copies them.
            match unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) } {
                0 => Ok(()),
                _ => Err(io::Error::last_os_error()),
            }
        };
        // SAFETY: the closure only makes system calls; it neither allocates nor locks.
        unsafe { command.pre_exec(install) };
    }
}
