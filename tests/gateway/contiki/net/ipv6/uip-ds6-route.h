#pragma once
#include "net/ipv6/uip.h"

const uip_ipaddr_t *uip_ds6_defrt_choose(void);
