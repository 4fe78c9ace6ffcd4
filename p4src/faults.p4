// Injected faults. They live in a table because taking a BMv2 port's interface down stalls the
// whole switch, and because a table counts its losses exactly on every engine.

control Faults(in port_t port, out bool lost) {
    // Lose `share` out of every 2^24 frames.
    action lose(bit<25> share) {
        bit<25> draw;
        random(draw, 0, 0xffffff);
        lost = draw < share;
    }

    table ports {
        key = {
            port: ternary @name("port");
        }
        actions = {
            lose;
            @defaultonly NoAction;
        }
        const default_action = NoAction();
        size = 1024;
    }

    apply {
        lost = false;
        ports.apply();
    }
}
