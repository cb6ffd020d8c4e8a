#pragma once
extern uint16_t node_id;
