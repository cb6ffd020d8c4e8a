#pragma once
extern const struct mac_driver { int (*on)(void); } NETSTACK_MAC;
extern const struct routing_driver NETSTACK_ROUTING;
