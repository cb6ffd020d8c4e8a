#pragma once
#include "net/ipv6/uip.h"

void uip_udp_packet_sendto(struct uip_udp_conn *connection, const void *data, int length,
                           const uip_ipaddr_t *to, uint16_t port);
