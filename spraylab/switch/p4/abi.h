/* How compiled code calls a P4 program that was translated to C.
 *
 * `Pipeline.native` gives the two functions' addresses, and the `sw` that they take. Times are
 * whole microseconds. Neither function keeps a pointer into a packet, so `data` and `state` may
 * move between ingress and egress, as long as their contents move with them.
 */
#ifndef SPRAYLAB_P4_ABI_H
#define SPRAYLAB_P4_ABI_H

#include <stdint.h>

typedef struct {
    uint8_t *data;       /* the frame's first `size` bytes; rewritten in place */
    int64_t capacity;    /* of data; the caller keeps it >= size + Program.growth */
    int64_t size;        /* bytes present */
    int64_t length;      /* bytes on the wire, >= size; the rest is payload that was left out */
    uint8_t *state;      /* Program.state_bytes of scratch, 8-aligned, kept until egress */
    int64_t egress_port; /* out of ingress */
    int64_t priority;    /* out of ingress */
} p4_packet;

enum { P4_ERROR = -1, P4_DROP = 0, P4_FORWARD = 1, P4_NEEDS_PAYLOAD = 2 };

/* P4_NEEDS_PAYLOAD means that the program would look between `size` and `length`. Nothing has
 * changed: fill the payload in and call again. After P4_FORWARD or P4_DROP, `data` may already
 * hold some of the program's changes; it must reach egress as it is. After P4_ERROR, from either
 * function, raise `Pipeline.failure()`. `egress_port` is below 511, and `priority` below 8. */
typedef int (*p4_ingress)(void *sw, p4_packet *, int64_t port, int64_t now_us);

/* `ahead` is how many packets the queue held when this one joined it, and `behind` how many it
 * holds now. After P4_FORWARD, `data`, `size` and `length` are the frame that leaves. After
 * P4_DROP, `length` is the length whose wire time the port still spends. */
typedef int (*p4_egress)(void *sw, p4_packet *, int64_t now_us, int64_t queued_us, int64_t ahead,
                         int64_t behind);

#endif
