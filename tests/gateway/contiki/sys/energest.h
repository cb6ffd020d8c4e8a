#pragma once
#include "contiki.h"

#define ENERGEST_SECOND RTIMER_SECOND
typedef enum {
    ENERGEST_TYPE_CPU,
    ENERGEST_TYPE_LPM,
    ENERGEST_TYPE_DEEP_LPM,
    ENERGEST_TYPE_TRANSMIT,
    ENERGEST_TYPE_LISTEN,
    ENERGEST_TYPE_MAX
} energest_type_t;

#if ENERGEST_CONF_ON
extern uint64_t energest_total_time[ENERGEST_TYPE_MAX];
static inline uint64_t energest_type_time(energest_type_t type) { return energest_total_time[type]; }
void energest_flush(void);
#endif
