#pragma once
#include "net/linkaddr.h"

typedef struct nbr_table_key { struct nbr_table_key *next; linkaddr_t lladdr; } nbr_table_key_t;
nbr_table_key_t *nbr_table_key_head(void);
nbr_table_key_t *nbr_table_key_next(const nbr_table_key_t *key);
