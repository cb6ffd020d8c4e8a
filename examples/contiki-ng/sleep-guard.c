/* A Contiki-NG process that judges this mote's own energy use, and logs when the verdict changes.
 * Put the model beside it:  edgewarden export sleep --to c --int8 -o . */
#include "contiki.h"
#include "sys/energest.h"
#include "sys/log.h"

#include "ew_sleep.h"

#define LOG_MODULE "Guard"
#define LOG_LEVEL LOG_LEVEL_INFO
#define PERIOD (5 * CLOCK_SECOND)

static int judge(void)
{
  static ew_sleep_state state;
  uint32_t reading[EW_SLEEP_READING_SIZE];

  energest_flush();
  reading[EW_SLEEP_READING_CPU] = energest_type_time(ENERGEST_TYPE_CPU);
  reading[EW_SLEEP_READING_LPM] =
      energest_type_time(ENERGEST_TYPE_LPM) + energest_type_time(ENERGEST_TYPE_DEEP_LPM);
  reading[EW_SLEEP_READING_TRANSMIT] = energest_type_time(ENERGEST_TYPE_TRANSMIT);
  reading[EW_SLEEP_READING_LISTEN] = energest_type_time(ENERGEST_TYPE_LISTEN);
  reading[EW_SLEEP_READING_TICKS_PER_SECOND] = ENERGEST_SECOND;
  return ew_sleep_update(&state, reading);
}

PROCESS(sleep_guard, "Sleep guard");
AUTOSTART_PROCESSES(&sleep_guard);

PROCESS_THREAD(sleep_guard, event, data)
{
  static const char *const names[] = EW_SLEEP_NAMES_OF_CLASSES;
  static struct etimer timer;
  static int before = EW_SLEEP_CLASS_NORMAL;
  int verdict;

  PROCESS_BEGIN();
  etimer_set(&timer, PERIOD);
  while(1) {
    PROCESS_WAIT_EVENT_UNTIL(etimer_expired(&timer));
    etimer_reset(&timer);
    verdict = judge();
    if(verdict >= 0 && verdict != before) {
      LOG_INFO("%s\n", names[verdict]);
      before = verdict;
    }
  }
  PROCESS_END();
}
