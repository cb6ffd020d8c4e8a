#pragma once
#include "contiki.h"

typedef union { uint8_t u8[8]; uint16_t u16[4]; } linkaddr_t;
