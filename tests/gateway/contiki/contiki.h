/* These headers stand in for Contiki-NG 5.0's. Each declares only what the module and the example
 * use of it, with the same types and under the same conditions: a Firefly's on ARM, or COOJA's. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#ifdef PROJECT_CONF_PATH
#include PROJECT_CONF_PATH
#endif

#ifdef __arm__
#define CLOCK_SECOND 128
#define RTIMER_SECOND 32768
typedef uint32_t clock_time_t;
typedef uint32_t uip_stats_t;
#else
#define CLOCK_SECOND 1000L
#define RTIMER_SECOND UINT64_C(1000000)
typedef uint64_t clock_time_t;
typedef unsigned short uip_stats_t;
#endif
typedef uint8_t process_event_t;

struct process {
    struct process *next;
    const char *name;
    char (*thread)(unsigned short *line, process_event_t, void *);
    unsigned short line;
    uint8_t state, needs_poll;
};
#define PROCESS_EVENT_TIMER 0x88
#define PROCESS_THREAD(name, event, data) \
    static char name##_thread(unsigned short *line, process_event_t event, void *data)
#define PROCESS(name, text) \
    PROCESS_THREAD(name, event, data); \
    struct process name = {NULL, text, name##_thread, 0, 0, 0}
#define AUTOSTART_PROCESSES(process_) struct process *const autostart_processes[] = {process_, NULL}
#define PROCESS_BEGIN() { switch (*line) { case 0:
#define PROCESS_WAIT_EVENT() do { *line = __LINE__; return 1; case __LINE__:; } while (0)
#define PROCESS_END() } return 0; }
void process_start(struct process *process, void *data);

struct timer { clock_time_t start, interval; };
struct etimer { struct timer timer; struct etimer *next; struct process *process; };
void etimer_set(struct etimer *timer, clock_time_t interval);
