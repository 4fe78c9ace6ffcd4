title: Time a failover
variant: {host: [0, 2], at: [15, 30], delay: [500, 1500]}
measurements:
  - settings: []
    figures:
      link_us: faults.0.failover_us
      link_repaired_us: faults.0.repaired_us
      link_completion_us: completion_us
      told_us: faults.0.peers_told_us
  - settings: [nic.port_status=false]
    figures:
      unannounced_us: faults.0.failover_us
      unannounced_repaired_us: faults.0.repaired_us
      unannounced_completion_us: completion_us
  - settings: [nic.port_status=false, loss_detector=path-order]
    figures: {unannounced_probed_us: faults.0.failover_us}
  - settings: [faults.kind=switch-down, faults.target=p0s1, loss_detector=path-order]
    figures: {spine_probed_us: faults.0.failover_us}
  - settings: [faults.kind=switch-down, faults.target=p0s1]
    figures:
      spine_us: faults.0.failover_us
      spine_repaired_us: faults.0.repaired_us
      spine_completion_us: completion_us

steps:
  predict:
    notice_us:
      unit: µs
      tolerance: 0.15
      begin: Add the time to act on the lost carrier to that of a small message crossing the other plane
      hint: >-
        The NIC acts after 1 µs, and its message crosses 4 links of {delay} ns, which makes
        {notice_us:.1f} µs. It also waits behind data frames: in your run the link dies at {at} µs,
        and the peers know at {told_us:.1f} µs
    slowest:
      answer: b
      begin: Choose a letter. In each case, how does the sender find out, and how much has it lost by then?
      hint: >-
        Both silent failures take loss_delay to notice. Meanwhile a dead spine swallows one of a
        connection's 8 paths, but the dead link 4, and all that must be resent through the one port
        that is left. So b is slowest
      mistakes:
        a: That is the quickest, since nobody waits for a timer.
        c: A spine hits more connections, but each of them less.

  measure:
    link_us:
      edition: 1
      drift: 0.1
      unit: µs
      tolerance: 0.02
      begin: Run scenario.yaml as it stands, and read "the slowest recovery"
      mistakes:
        link_repaired_us: &instant That is the instant at which repair ended. The failover time is a span, from the first lost packet
        link_completion_us: &job That is the whole job's time. Read "the slowest recovery"
        unannounced_us: That is the figure with nic.port_status=false
        spine_us: &spine That is the dead spine's figure
    unannounced_us:
      edition: 1
      drift: 0.04
      unit: µs
      tolerance: 0.02
      begin: Run with --set nic.port_status=false, and read "the slowest recovery"
      mistakes:
        unannounced_repaired_us: *instant
        unannounced_completion_us: *job
        unannounced_probed_us: &probed That is the figure with the default loss detector. Add --set loss_detector=timer
        link_us: That is the figure when the peers are told. Add --set nic.port_status=false
        spine_us: *spine
    spine_us:
      edition: 1
      drift: 0.04
      unit: µs
      tolerance: 0.02
      begin: Run with --set faults.kind=switch-down --set faults.target=p0s1, and read "the slowest recovery"
      mistakes:
        spine_repaired_us: *instant
        spine_completion_us: *job
        spine_probed_us: *probed
        link_us: &link That is a dead link's figure. Set faults.kind and faults.target
        unannounced_us: *link

  explain:
    waiting_percent:
      unit: "%"
      tolerance: 0.03
      begin: Divide nic.loss_delay, from the spine run's own scenario.yaml, by spine_us, and write it in percent
    early_loss:
      answer: b
      begin: Choose a letter. Compare how much earlier it was sent with the time to cross the fabric
      mistakes:
        a: A full queue would trim the packet, and the run counts no trims
        c: Every time in a simulation is read from one clock

  build:
    failover_us:
      edition: 1
      files: [failover.py]
      begin: Run `python failover.py first` to see some rows, then find the sent packets that never arrived
      tolerance: 0.002
      mistakes:
        since_fault_us: Yours starts when the fault does. Start when the first lost packet was sent
        pooled_us: Yours runs from any connection's first loss to any one's last repair. Time each connection by itself
        one_packet_us: Yours is the slowest single packet's. A connection's clock runs from its first lost packet until its last is placed
        quickest_us: Yours is the quickest connection's. Take the worst
      hint: >-
        Check which packets you take for lost against the count that the run prints. A copy arrived
        only if the receiver has a row with the same psn, ev and timestamp
    silent spine:
      files: [timers.yaml]
      begin: You found what most of this failover is; shorten that, and see what the incast makes of it
      runs:
        - &silent [topology.link_delay=1us, "faults=[{kind: switch-down, target: p0s1, at: 20us}]"]
        - *silent
        - *silent
      targets: {failover_us: 24}
      causes:
        - over: {retired: 8}
          hint: >-
            Senders gave up on {retired:.0f} paths a run, where 4 were dead. They no longer wait long
            enough for a healthy packet's acknowledgement
      hint: Only dead paths were given up, but late. The sender waits nic.loss_delay before it acts
    incast:
      files: [timers.yaml]
      begin: The longest round trip is the empty fabric's 9.4 µs, and the time to drain one full buffer
      runs:
        - &incast [topology.link_delay=1us, "faults=[]", "traffic={pattern: incast, size: 1MB}"]
        - *incast
        - *incast
      targets: {needless_resends: 1, over_bound: 1.2}
      causes:
        - over: {needless_resends: 1, buffer_kb: 50}
          hint: >-
            Packets that were only queued were taken for lost. How long does a full buffer of
            {buffer_kb:.0f} kB take to drain, and does loss_delay leave time for that?
        - over: {needless_resends: 1}
          hint: >-
            The buffer is short, but loss_delay must still cover a round trip, that queue, and the
            time for which a receiver holds back its acknowledgement, nic.sack_delay
        - over: {lost: 0}
          hint: Full queues dropped {lost:.0f} packets a run, and each took a timer to find. Leave trimming on
        - under: {buffer_kb: 30}
          hint: Nothing was resent needlessly, but a buffer of {buffer_kb:.0f} kB runs dry whenever the senders back off
      hint: Hardly anything was resent needlessly, but the last link fell idle. Try the keys that you changed one at a time
