# edgewarden export sleep --to c --int8 -o ew_sleep
# make CONTIKI=path/to/contiki-ng TARGET=zoul BOARD=firefly
CONTIKI_PROJECT = sensor
all: $(CONTIKI_PROJECT)

MAKE_MAC = MAKE_MAC_TSCH
MODULES_REL += ew_sleep

include $(CONTIKI)/Makefile.include
