"""Runs a program to which every file system seems to lack direct I/O: no_direct_io.py PROGRAM [ARGUMENT...]"""

import ctypes
import errno
import fcntl
import os
import sys

ALLOW, FAIL_WITH = 0x7FFF0000, 0x00050000
EQUALS, MASKED_EQUALS = 4, 7


class Comparison(ctypes.Structure):
    _fields_ = (("argument", ctypes.c_uint), ("test", ctypes.c_int), ("a", ctypes.c_uint64), ("b", ctypes.c_uint64))


library = ctypes.CDLL("libseccomp.so.2")
library.seccomp_init.restype = ctypes.c_void_p
context = ctypes.c_void_p(library.seccomp_init(ALLOW))
turns_it_on = (Comparison * 2)((1, EQUALS, fcntl.F_SETFL, 0), (2, MASKED_EQUALS, os.O_DIRECT, os.O_DIRECT))
call = library.seccomp_syscall_resolve_name(b"fcntl")
assert library.seccomp_rule_add_array(context, FAIL_WITH | errno.EINVAL, call, 2, turns_it_on) == 0
assert library.seccomp_load(context) == 0
os.execvp(sys.argv[1], sys.argv[1:])
