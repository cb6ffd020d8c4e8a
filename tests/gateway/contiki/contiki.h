/* Stands in for the names of Contiki-NG that the module and the example use, with their types. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#define NETSTACK_CONF_WITH_IPV6 1
#define CLOCK_SECOND 128
#define ENERGEST_SECOND 32768
#define LINK_STATS_PACKET_COUNTERS LINK_STATS_CONF_PACKET_COUNTERS
#define UIP_STATISTICS UIP_CONF_STATISTICS

typedef uint32_t clock_time_t;
typedef unsigned char process_event_t;
struct process {
    struct process *next;
    const char *name;
    char (*thread)(unsigned short *line, process_event_t, void *);
    unsigned short line;
    uint8_t state, needs_poll;
};
struct etimer { clock_time_t start, interval; struct etimer *next; struct process *process; };
#define PROCESS_EVENT_TIMER 0x88
#define PROCESS_THREAD(name, event, data) \
    static char name##_thread(unsigned short *line, process_event_t event, void *data)
#define PROCESS(name, text) \
    PROCESS_THREAD(name, event, data); \
    struct process name = {NULL, text, name##_thread, 0, 0, 0}
#define AUTOSTART_PROCESSES(process_) struct process *const autostart_processes[] = {process_, NULL}
#define PROCESS_BEGIN() switch (*line) { case 0:
#define PROCESS_WAIT_EVENT() *line = __LINE__; return 1; case __LINE__:
#define PROCESS_END() } return 0
void process_start(struct process *process, void *data);
void etimer_set(struct etimer *timer, clock_time_t interval);
unsigned short random_rand(void);
extern uint16_t node_id;

enum { ENERGEST_TYPE_CPU, ENERGEST_TYPE_LPM, ENERGEST_TYPE_DEEP_LPM, ENERGEST_TYPE_TRANSMIT,
       ENERGEST_TYPE_LISTEN };
extern uint64_t energest_total_time[5];
#define energest_type_time(type) energest_total_time[type]
void energest_flush(void);

typedef union { uint8_t u8[8]; uint16_t u16[4]; } linkaddr_t;
typedef struct nbr_table_key { struct nbr_table_key *next; linkaddr_t lladdr; } nbr_table_key_t;
struct link_packet_counter { uint16_t num_packets_tx, num_packets_acked, num_packets_rx; };
struct link_stats { struct link_packet_counter cnt_current, cnt_total; };
nbr_table_key_t *nbr_table_key_head(void);
nbr_table_key_t *nbr_table_key_next(const nbr_table_key_t *key);
const struct link_stats *link_stats_from_lladdr(const linkaddr_t *address);

typedef union { uint8_t u8[16]; uint16_t u16[8]; } uip_ipaddr_t;
struct uip_udp_conn { uip_ipaddr_t ripaddr; };
extern struct uip_stats { struct { uint16_t recv, sent, forwarded; } ip, icmp, udp; } uip_stat;
extern process_event_t tcpip_event;
extern void *uip_appdata;
extern uint16_t uip_len;
#define uip_newdata() (uip_len > 0)
#define uip_datalen() uip_len
#define uip_ipaddr_copy(to, from) (*(to) = *(from))
#define UIP_HTONS(n) (uint16_t)((uint16_t)(n) << 8 | (uint16_t)(n) >> 8)
int uiplib_ip6addrconv(const char *text, uip_ipaddr_t *address);
const uip_ipaddr_t *uip_ds6_defrt_choose(void);
struct uip_udp_conn *udp_new(const uip_ipaddr_t *remote, uint16_t port, void *state);
void uip_udp_packet_sendto(struct uip_udp_conn *connection, const void *data, int length,
                           const uip_ipaddr_t *to, uint16_t port);

extern const struct routing_driver {
    int (*node_is_root)(void);
    int (*get_root_ipaddr)(uip_ipaddr_t *address);
    int (*node_is_reachable)(void);
} NETSTACK_ROUTING;
extern const struct mac_driver { int (*on)(void); } NETSTACK_MAC;
