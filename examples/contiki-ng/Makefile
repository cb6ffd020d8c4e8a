# make CONTIKI=path/to/contiki-ng TARGET=zoul
CONTIKI_PROJECT = sleep-guard
all: $(CONTIKI_PROJECT)

PROJECT_SOURCEFILES += ew_sleep.c
CFLAGS += -DENERGEST_CONF_ON=1

include $(CONTIKI)/Makefile.include
