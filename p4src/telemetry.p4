// Writes this port's state into a data packet's tag, if it is the worst on the path so far. The
// sender has chosen the signal. Any other than these four is left for a program of your own.

const bit<4> SIGNAL_BANDWIDTH = 0;  // spare, in units of 8 Mb/s
const bit<4> SIGNAL_DELAY = 2;  // in the queue, in units of 128 ns
const bit<4> SIGNAL_QUEUE = 3;  // in units of 256 bytes
const bit<4> SIGNAL_LOAD = 4;  // HPCC's utilisation, in 4,096ths

const bit<64> FULL_LOAD = 4096;
const bit<64> MOST_IN_TAG = 0xfffff;

control Telemetry(inout headers_t hdr, in standard_metadata_t std, in bytes_t depth) {
    // The bytes that a port sent lately. They fade, so a steady rate holds one window's worth.
    register<bytes_t>(PORTS) sent;
    register<bit<48>>(PORTS) sent_at;
    // The same as of the clock's last whole tick, since within one the count is a sawtooth.
    register<bytes_t>(PORTS) settled;

    bit<16> here = 0;
    bit<64> window = 0;
    bit<64> fade = 0;
    bit<64> byte_share = 0;
    bit<64> tick_delay = 0;
    bit<64> capacity = 0;

    // A switch cannot divide, so the last three are fractions of 2^32: a microsecond of its clock
    // over the window, a byte over what the port carries in one, and a microsecond over 128 ns.
    action measure(
        bit<16> locator, bit<20> rate, bit<32> window_us, bit<40> per_us, bit<32> per_byte,
        bit<40> delay_per_us
    ) {
        here = locator;
        capacity = (bit<64>) rate;
        window = (bit<64>) window_us;
        fade = (bit<64>) per_us;
        byte_share = (bit<64>) per_byte;
        tick_delay = (bit<64>) delay_per_us;
    }

    table ports {
        key = {
            std.egress_port: exact @name("port");
        }
        actions = {
            measure;
            @defaultonly NoAction;
        }
        const default_action = NoAction();
        size = PORTS;
    }

    apply {
        if (ports.apply().miss) {
            return;
        }
        index_t port = (index_t) std.egress_port;
        bytes_t before;
        bytes_t lately;
        bit<48> then;
        sent.read(before, port);
        sent_at.read(then, port);
        settled.read(lately, port);
        bit<64> gap = (bit<64>) (std.egress_global_timestamp - then);
        bytes_t after = std.packet_length;
        if (gap < window) {
            after = after + before - (bytes_t) ((bit<64>) before * (gap * fade) >> 32);
        }
        if (gap > 0) {
            lately = gap == 1 ? before : after;
        }
        sent.write(port, after);
        sent_at.write(port, std.egress_global_timestamp);
        settled.write(port, lately);

        bit<64> value = 0;
        bit<4> signal = hdr.tag.signal;
        if (signal == SIGNAL_BANDWIDTH) {
            value = capacity * (FULL_LOAD |-| ((bit<64>) lately * byte_share >> 20)) >> 12;
        } else if (signal == SIGNAL_DELAY) {
            value = (bit<64>) std.deq_timedelta * tick_delay >> 32;
        } else if (signal == SIGNAL_QUEUE) {
            value = (bit<64>) depth >> 8;
        } else if (signal == SIGNAL_LOAD) {
            value = (bit<64>) (depth + lately) * byte_share >> 20;
        } else {
            return;
        }
        bit<20> own = (bit<20>) (value > MOST_IN_TAG ? MOST_IN_TAG : value);
        bool is_worse = signal == SIGNAL_BANDWIDTH ? own < hdr.tag.value : own > hdr.tag.value;
        // The first switch always signs, so that an idle path differs from one that says nothing.
        if (is_worse || hdr.tag.locator == 0) {
            hdr.tag.value = own;
            hdr.tag.locator = here;
        }
    }
}
