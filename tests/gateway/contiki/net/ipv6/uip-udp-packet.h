#pragma once
#include "net/ipv6/uip.h"

void uip_udp_packet_send(struct uip_udp_conn *connection, const void *data, int length);
