"""Who may do what: tokens, groups, host names, origins and TLS."""

from tailgate_server.access.file import AccessFile, Provider
from tailgate_server.access.options import configured
from tailgate_server.access.policy import Access, Tls
from tailgate_server.access.rights import NOBODY, Caller, Right, is_loopback
