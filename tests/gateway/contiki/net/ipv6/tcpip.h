#pragma once
#include "net/ipv6/uip.h"

extern process_event_t tcpip_event;
struct uip_udp_conn *udp_new(const uip_ipaddr_t *remote, uint16_t port, void *state);
