title: "Receiver credit: build both halves"
variant: {senders: [8, 14]}
measurements:
  - settings: []
    figures: {data: packets.data, nscc_trimmed: packets.trimmed}
  - settings: [congestion=rccc]
    figures: {credit_trimmed: packets.trimmed}

steps:
  predict:
    first_burst_kb:
      unit: kB
      tolerance: 0.08
      begin: What does one link carry in a base RTT, and how many links are sending?
      hint: >-
        Each sends 12.5 × 9.4 = 118 kB, so {senders} send {first_burst_kb:.0f} kB. The last link carries
        118 kB in that time, and its queue holds 120 kB. The rest is trimmed
      mistakes:
        117.5: That is one sender's.
    turn_us:
      unit: µs
      tolerance: 0.08
      begin: How long do four packets take on the last link, and how many senders take a turn?
      hint: >-
        Four packets take 4 × 4.25 ÷ 12.5 = 1.36 µs, so a round of {senders} takes {turn_us:.1f} µs. A
        sender's silence can thus last longer than a round trip with nothing wrong
      mistakes:
        1.36: That is from one grant to the next, which goes to another sender.

  measure:
    nscc_trimmed:
      unit: packets
      begin: Run scenario.yaml as it stands, and read the line that starts "Data packets"
      mistakes:
        data: &sent That is how many were sent. Read on along the same line
        credit_trimmed: That is the run with rccc. This one is for the first run
    credit_trimmed:
      unit: packets
      begin: Run with --set congestion=rccc, and read the line that starts "Data packets"
      mistakes:
        data: *sent
        nscc_trimmed: That is the first run's. Add --set congestion=rccc

  explain:
    why_trims:
      answer: b
      begin: Choose a letter. When in the run is the queue full?
      mistakes:
        a: Then the queue would stay full to the end. Look at it in the report
        c: Four packets are 17 kB, and the queue holds 120
    why_totals:
      answer: c
      begin: Choose a letter. Think of what each end believes after a packet goes missing
      mistakes:
        a: A total is the larger number
        b: It must keep each sender's total

  build:
    alone:
      files: [credit.py]
      begin: Count what the sender has sent, and stop it when that reaches its credit
      runs: [[traffic.senders=1]]
      targets: {over_bound: 1.3}
      causes:
        - &stalled
          over: {over_bound: 100}
          hint: >-
            A sender has stopped for good. Does the receiver hear of all that it has left, resends
            included, even when it can send no data packet to say so?
      hint: >-
        A lone sender waits for credit. It needs about rate × base_rtt to begin with, and grants
        at nearly the link's rate
    crowd:
      files: [credit.py]
      begin: Have the receiver grant from `expire`, to each sender in turn, at its link's rate
      targets: {over_bound: 1.1, late_trims_percent: 1, unfairness: 0.02, grants_missing: 0}
      causes:
        - *stalled
        - &silent
          over: {grants_missing: 0}
          hint: The receiver sent no control packet. Grant with `sender.send`
        - &flooded
          over: {late_trims_percent: 1}
          hint: >-
            Trims go on after the first burst, so senders send more than the link can take. Pace all
            grants together, by the bytes on the wire, and make resends cost credit too
        - over: {unfairness: 0.02}
          hint: Some senders finish long before others. Put a sender at the back once it has had its turn
      hint: &idle The last link falls idle. Grant at nearly its rate, and only to senders that have something left
    leaving:
      files: [credit.py]
      begin: A sender that has finished should get no more turns
      runs:
        - &leaving ["traffic=[{job: long, hosts: [h0, h7], pattern: incast, size: 2MB}, {job: short, hosts: [h0, h1-h6], pattern: incast, size: 200kB}]"]
        - *leaving
        - *leaving
      targets: {over_bound: 1.15, late_trims_percent: 1}
      causes:
        - *stalled
        - *flooded
      hint: *idle
    lossy:
      files: [credit.py]
      begin: Decide what a sender does when it has data, no credit, and has heard nothing for a while
      runs:
        - &lossy ["faults={kind: link-loss, target: h0-p0l0, one_way: true, rate: 10%}"]
        - *lossy
        - *lossy
      targets: {over_bound: 1.5, grants_missing: 0}
      causes:
        - over: {over_bound: 100}
          hint: >-
            A sender's last grant was lost, and it waits for ever. Let it ask again from a timer, and
            let the receiver answer even if it thinks that it has granted enough
        - *silent
      hint: Lost grants cost too much time. Send totals, and ask again within a few base RTTs
