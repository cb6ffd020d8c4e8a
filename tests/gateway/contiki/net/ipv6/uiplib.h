#pragma once
#include "net/ipv6/uip.h"

int uiplib_ip6addrconv(const char *text, uip_ipaddr_t *address);
