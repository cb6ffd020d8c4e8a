/* Runs the module on this computer, as a TSCH mote whose datagrams go to a port of 127.0.0.1.
 *
 * Each line of input lets one period pass, in no time: how many datagrams a minute the mote is
 * sent, how much of a route it has, and how many milliseconds to wait for a reply. Each is answered
 * with a line that gives the length of the next period. */
#include "contiki-net.h"
#include "net/link-stats.h"
#include "net/nbr-table.h"
#include "sys/energest.h"

#include <arpa/inet.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

extern struct process *const autostart_processes[];
uint16_t node_id = 7, uip_len;
uint8_t uip_flags;
uint64_t energest_total_time[ENERGEST_TYPE_MAX];
struct uip_stats uip_stat;
process_event_t tcpip_event = 1;
void *uip_appdata;

static struct process *current, *timed;
static clock_time_t interval;
static struct link_stats parent;
static nbr_table_key_t stranger, neighbours = {&stranger, {{1}}};
static struct uip_udp_conn connection;
enum { NO_ROUTE, UPWARD, BOTH_WAYS };
static int radio, route;

static void post(struct process *process, process_event_t event, void *data)
{
    current = process;
    process->thread(&process->line, event, data);
}
void process_start(struct process *process, void *data) { post(process, 0, data); }
void etimer_set(struct etimer *timer, clock_time_t ticks) { timed = current, interval = ticks; }
unsigned short random_rand(void) { return (unsigned short)rand(); }
void energest_flush(void) {}
nbr_table_key_t *nbr_table_key_head(void) { return &neighbours; }
nbr_table_key_t *nbr_table_key_next(const nbr_table_key_t *key) { return key->next; }
const struct link_stats *link_stats_from_lladdr(const linkaddr_t *a) { return a->u8[0] ? &parent : NULL; }
int uiplib_ip6addrconv(const char *text, uip_ipaddr_t *a) { return inet_pton(AF_INET6, text, a); }
const uip_ipaddr_t *uip_ds6_defrt_choose(void) { return route == NO_ROUTE ? NULL : &connection.ripaddr; }
static int never(void) { return 0; }
static int get_root(uip_ipaddr_t *address) { return uiplib_ip6addrconv("fd00::1", address); }
static int is_reachable(void) { return route == BOTH_WAYS; }
const struct routing_driver NETSTACK_ROUTING = {never, get_root, is_reachable};
const struct mac_driver NETSTACK_MAC = {never};

struct uip_udp_conn *udp_new(const uip_ipaddr_t *remote, uint16_t port, void *state)
{
    const struct sockaddr_in gateway = {AF_INET, port, {htonl(INADDR_LOOPBACK)}, {0}};
    radio = socket(AF_INET, SOCK_DGRAM, 0);
    if (remote) connection.ripaddr = *remote;
    return connect(radio, (const struct sockaddr *)&gateway, sizeof gateway) ? NULL : &connection;
}

void uip_udp_packet_send(struct uip_udp_conn *c, const void *data, int length)
{
    const uip_ipaddr_t *to = &c->ripaddr;
    if (to->u8[0] != 0xfd || to->u8[15] != 1 || send(radio, data, length, 0) != length) abort();
}

/* Orchestra's idle listening, a little traffic of the mote's own, and what it is sent. */
static void live(double seconds, double a_minute)
{
    const int own = (int)(seconds / 20 + rand() / (double)RAND_MAX), got = (int)(seconds * a_minute / 60);
    const double transmit = 1e-4 * seconds + 2.3e-3 * own + 0.55e-3 * got;
    const double listen = 0.0202 * seconds + 0.6e-3 * own + 1.2e-3 * got;
    const uint64_t cpu = ENERGEST_SECOND * (0.01 * seconds + transmit);
    energest_total_time[ENERGEST_TYPE_CPU] += cpu;
    energest_total_time[ENERGEST_TYPE_DEEP_LPM] += ENERGEST_SECOND * seconds - cpu;
    energest_total_time[ENERGEST_TYPE_TRANSMIT] += ENERGEST_SECOND * transmit;
    energest_total_time[ENERGEST_TYPE_LISTEN] += ENERGEST_SECOND * listen;
    parent.cnt_total.num_packets_tx += own, parent.cnt_total.num_packets_acked += own;
    parent.cnt_current.num_packets_rx += got + own;
    uip_stat.udp.sent += own, uip_stat.udp.recv += got;
}

int main(void)
{
    uint8_t reply[99];
    double a_minute;
    int wait_ms;

    process_start(autostart_processes[0], NULL);
    while (scanf("%lf %d %d", &a_minute, &route, &wait_ms) == 3) {
        struct pollfd readable = {radio, POLLIN, 0};
        live((double)interval / CLOCK_SECOND, a_minute);
        post(timed, PROCESS_EVENT_TIMER, NULL);
        uip_flags = 0;
        post(timed, tcpip_event, NULL); /* a poll, with the last reply still in the buffer */
        while (poll(&readable, 1, wait_ms) > 0) {
            uip_appdata = reply, uip_len = (uint16_t)recv(radio, reply, sizeof reply, 0);
            uip_flags = UIP_NEWDATA;
            post(timed, tcpip_event, NULL);
            wait_ms = 0;
        }
        printf("next %.2f\n", (double)interval / CLOCK_SECOND);
        fflush(stdout);
    }
    return 0;
}
