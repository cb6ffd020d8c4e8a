/* A TSCH mote that does nothing but report its use of energy to the border router's host. */
#include "contiki.h"
#include "net/netstack.h"

#include "ew_sleep.h"

PROCESS(sensor_process, "Sensor");
AUTOSTART_PROCESSES(&sensor_process);

PROCESS_THREAD(sensor_process, event, data)
{
  PROCESS_BEGIN();
  NETSTACK_MAC.on();
  ew_sleep_start("fd00::1");
  PROCESS_END();
}
