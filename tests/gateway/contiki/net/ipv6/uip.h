#pragma once
#include "contiki.h"

typedef union { uint8_t u8[16]; uint16_t u16[8]; } uip_ipaddr_t;
struct uip_udp_conn { uip_ipaddr_t ripaddr; };
extern void *uip_appdata;
extern uint16_t uip_len;
extern uint8_t uip_flags;
#define UIP_NEWDATA 2
#define uip_newdata() (uip_flags & UIP_NEWDATA)
#define uip_datalen() uip_len
#define UIP_HTONS(n) (uint16_t)((uint16_t)(n) << 8 | (uint16_t)(n) >> 8)

#define UIP_STATISTICS UIP_CONF_STATISTICS
#if UIP_STATISTICS == 1
extern struct uip_stats {
    struct { uip_stats_t recv, sent, forwarded; } ip;
    struct { uip_stats_t recv, sent; } icmp, udp;
} uip_stat;
#endif
