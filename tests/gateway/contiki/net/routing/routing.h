#pragma once
#include "net/ipv6/uip-ds6-route.h"

struct routing_driver {
    int (*node_is_root)(void);
    int (*get_root_ipaddr)(uip_ipaddr_t *address);
    int (*node_is_reachable)(void);
};
