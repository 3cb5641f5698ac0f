"""Answers questions about descriptors as Samba does, one line for each line of stdin.

check SDDL SID,SID...           the rights that one pass grants, in hexadecimal
inherit SDDL OWNER file|folder  the self-relative descriptor of a new child, in hexadecimal
pack SDDL                       the self-relative descriptor, in hexadecimal
"""

import ctypes
import glob
import sys

import samba.security
from samba.dcerpc import security
from samba.ndr import ndr_pack

DOMAIN = "S-1-5-21-7-7-7"
MAXIMUM_ALLOWED = 0x2000000

# Samba's Python bindings leave inheritance out, so it is called in the library behind them.
LIBRARY = ctypes.CDLL(glob.glob("/usr/lib/*/samba/libsamba-security-*.so.0")[0])
LIBRARY.sddl_decode.restype = ctypes.c_void_p
LIBRARY.dom_sid_parse_talloc.restype = ctypes.c_void_p
LIBRARY.sddl_encode.restype = ctypes.c_char_p


def parse(sddl: str) -> security.descriptor:
    return security.descriptor.from_sddl(sddl, security.dom_sid(DOMAIN))


def check(sddl: str, sids: str) -> str:
    token = security.token()
    members = [security.dom_sid(sid) for sid in sids.split(",")]
    token.sids = members
    token.num_sids = len(members)
    try:
        return f"{samba.security.access_check(parse(sddl), token, MAXIMUM_ALLOWED):x}"
    except samba.NTSTATUSError:
        return "0"


def pack(sddl: str) -> str:
    return bytes(ndr_pack(parse(sddl))).hex()


def c_sid(text: str) -> ctypes.c_void_p:
    return ctypes.c_void_p(LIBRARY.dom_sid_parse_talloc(None, text.encode()))


def inherit(sddl: str, owner: str, kind: str) -> str:
    parent = ctypes.c_void_p(LIBRARY.sddl_decode(None, sddl.encode(), c_sid(DOMAIN)))
    child, size = ctypes.c_void_p(), ctypes.c_size_t()
    status = LIBRARY.se_create_child_secdesc(
        None,
        ctypes.byref(child),
        ctypes.byref(size),
        parent,
        c_sid(owner),
        c_sid(owner),
        ctypes.c_bool(kind == "folder"),
    )
    if status != 0:
        raise OSError(f"se_create_child_secdesc returned {status:#x} for {sddl}")
    return pack(LIBRARY.sddl_encode(None, child, c_sid(DOMAIN)).decode())


def answer(verb: str, *arguments: str) -> str:
    if verb == "check":
        return check(*arguments)
    return inherit(*arguments) if verb == "inherit" else pack(*arguments)


if __name__ == "__main__":
    print("\n".join(answer(*line.split()) for line in sys.stdin.readlines()))
