// The switch of every plane. It follows the SRv6 path that the sending NIC wrote into the packet
// or, for the baselines, routes plain IPv6. It has no routing protocol and no learning.

#include <core.p4>
#include <v1model.p4>

#include "headers.p4"
#include "state.p4"
#include "parser.p4"
#include "faults.p4"
#include "srv6.p4"
#include "routing.p4"
#include "admission.p4"
#include "marking.p4"
#include "pipeline.p4"
