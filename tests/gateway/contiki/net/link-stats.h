#pragma once
#include "net/linkaddr.h"

#define LINK_STATS_PACKET_COUNTERS LINK_STATS_CONF_PACKET_COUNTERS
struct link_packet_counter { uint16_t num_packets_tx, num_packets_acked, num_packets_rx; };
struct link_stats {
    uint16_t etx;
#if LINK_STATS_PACKET_COUNTERS
    struct link_packet_counter cnt_current, cnt_total;
#endif
};
const struct link_stats *link_stats_from_lladdr(const linkaddr_t *address);
