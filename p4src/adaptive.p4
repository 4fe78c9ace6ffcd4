// Adaptive routing: finds the least loaded of a set of ports. P4 has no loops, so a set is a word
// with one bit for each of a switch's ports that face another switch. That bit is the port's slot.

#define HAS_GRADES

typedef bit<128> slots_t;

// Each port's queue has a grade from 0 to 7. Cell n holds bit n of every port's grade.
register<slots_t>(3) grades;

// Grades a port afresh. Apply it whenever the port's data queue has changed.
control Grading(in port_t port) {
    // One action, because BMv2 locks the registers of an action against its other threads.
    action grade(slots_t own, bytes_t frame) {
        bytes_t total_in;
        bytes_t total_out;
        bytes_in.read(total_in, (index_t) port);
        bytes_out.read(total_out, (index_t) port);
        bytes_t depth = total_in - total_out;
#define OVER(size) (bit<3>) (bit<1>) (depth > (size))
        bit<3> level = OVER(0) + OVER(frame) + OVER(frame << 1) + OVER(frame << 2)
            + OVER(frame << 3) + OVER(frame << 4) + OVER(frame << 5);
        slots_t bits;
#define STORE(n) \
        grades.read(bits, n); \
        grades.write(n, bits & ~own | (level[n:n] == 1 ? own : 0));
        STORE(0) STORE(1) STORE(2)
    }

    table slots {
        key = {
            port: exact @name("port");
        }
        actions = {
            grade;
            @defaultonly NoAction;
        }
        const default_action = NoAction();
        size = 128;
    }

    apply {
        slots.apply();
    }
}

// Keeps the slots that have the lowest grade, going by grades up to `stale_us` old.
control LeastLoaded(inout slots_t slots, in bit<48> stale_us, in bit<48> now) {
    register<slots_t>(3) seen;
    register<bit<48>>(1) look_again;

    apply {
        slots_t bits;
        bit<48> due;
        look_again.read(due, 0);
        if (now >= due) {
            look_again.write(0, now + stale_us);
#define LOOK(n) grades.read(bits, n); seen.write(n, bits);
            LOOK(0) LOOK(1) LOOK(2)
        }
#define NARROW(n) seen.read(bits, n); slots = slots & ~bits != 0 ? slots & ~bits : slots;
        NARROW(2) NARROW(1) NARROW(0)
    }
}

// Gives each of the slots an equal share of the draws. It counts the bits in ever wider fields,
// and then goes down through those counts by halves.
control DrawSlot(in slots_t slots, in bit<16> draw, out bit<16> slot) {
    slots_t in_2;
    slots_t in_4;
    slots_t in_8;
    slots_t in_16;
    slots_t in_32;
    slots_t in_64;

    // Each is an action, or p4c would write every sum out again wherever it is used.
#define SUMS(name, sums, counts, half, mask) \
    action name() { sums = (counts & mask) + (counts >> half & mask); }
    SUMS(sum_2, in_2, slots, 1, 0x55555555555555555555555555555555)
    SUMS(sum_4, in_4, in_2, 2, 0x33333333333333333333333333333333)
    SUMS(sum_8, in_8, in_4, 4, 0x0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f)
    SUMS(sum_16, in_16, in_8, 8, 0x00ff00ff00ff00ff00ff00ff00ff00ff)
    SUMS(sum_32, in_32, in_16, 16, 0x0000ffff0000ffff0000ffff0000ffff)
    SUMS(sum_64, in_64, in_32, 32, 0x00000000ffffffff00000000ffffffff)

    apply {
        sum_2(); sum_4(); sum_8(); sum_16(); sum_32(); sum_64();
        bit<32> count = (bit<32>) (in_64[7:0] + in_64[71:64]);
        bit<8> rank = (bit<8>) ((bit<32>) draw * count >> 16);
        bit<8> at = 0;
        bit<8> lower;
#define HALVE(counts, half, mask) \
        lower = (bit<8>) (counts >> at) & mask; \
        at = rank >= lower ? at + half : at; \
        rank = rank >= lower ? rank - lower : rank;
        HALVE(in_64, 64, 0xff) HALVE(in_32, 32, 0xff) HALVE(in_16, 16, 0xff) HALVE(in_8, 8, 0xff)
        HALVE(in_4, 4, 0xf) HALVE(in_2, 2, 0x3) HALVE(slots, 1, 0x1)
        slot = (bit<16>) at;
    }
}
