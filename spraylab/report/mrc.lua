-- A Wireshark dissector for MRC 1.0, as spraylab sends it. Use it once with
--     wireshark -X lua_script:mrc.lua capture.pcapng
-- or copy it into Wireshark's personal Lua plugins folder.

local mrc = Proto("mrc", "Multipath Reliable Connection")

-- MRC 1.0 prints the second in its text, and RoCE's in its table.
local ROCE_PORT, PRINTED_PORT = 4791, 4971
local UDP_BYTES, BTH_BYTES, ICRC_BYTES = 8, 12, 4
local NACK = 0xdd
local FIRST_MRC_OPCODE = 0xc0
local TRIMMED, TRIMMED_LAST_HOP = 12, 16
-- These, the tag and the extension header are outside MRC 1.0.
local NOTICE, ETHERTYPE_TAG = 48, 0x88b5
local SIGNALS = { [0] = "Bandwidth", [2] = "Delay", [3] = "Queue", [4] = "Load", [15] = "Custom" }
local OPCODES = {
    [0xc6] = "WRITE First", [0xc7] = "WRITE Middle", [0xc8] = "WRITE Last",
    [0xc9] = "WRITE Last with Immediate", [0xca] = "WRITE Only",
    [0xcb] = "WRITE Only with Immediate", [0xd1] = "Transport ACK", [0xd8] = "Endpoint request",
    [0xd9] = "Endpoint response", [0xdc] = "SACK", [0xdd] = "NACK", [0xde] = "Probe",
    [0xda] = "Control to receiver", [0xdb] = "Control to sender",
}
local REASONS = {
    [0x01] = "Trimmed", [0x02] = "Trimmed on the last hop", [0x06] = "No bitmap",
    [0x07] = "No packet buffer", [0x0a] = "No resource", [0x0b] = "PSN beyond the window",
    [0x19] = "Unexpected event",
}
local SYNDROMES = {
    [0x1f] = "ACK", [0x61] = "Invalid request", [0x62] = "Access error",
    [0x63] = "Operational error",
}
local MARKS = { [0] = "None", [1] = "Skip once", [2] = "Always skip" }
local OPERATIONS = { [0] = "Port status", [1] = "EV probe" }

local fields = {
    payload = ProtoField.bytes("mrc.payload", "Payload"),
    payload_length = ProtoField.uint32("mrc.payload_length", "Payload length"),
    icrc = ProtoField.uint32("mrc.icrc", "iCRC", base.HEX),
    icrc_ok = ProtoField.bool("mrc.icrc_ok", "iCRC is right"),
    trimmed_length = ProtoField.uint16("mrc.nack.trimmed_length", "UDP length of the trimmed packet"),
    ev = ProtoField.uint32("mrc.ev", "Entropy value", base.HEX),
    trimmed = ProtoField.bool("mrc.trimmed", "Trimmed"),
    congested = ProtoField.bool("mrc.congested", "ECN marked"),
}

-- Each part of a header is a filter name, a label, an offset and a size in bytes, and options.
local function header(title, size, parts)
    for _, part in ipairs(parts) do
        local name, bits = "mrc." .. part[1], 8 * part[4]
        if part.flag then
            fields[name] = ProtoField.bool(name, part[2], bits, nil, part.flag)
        else
            local make = ProtoField[(part.signed and "int" or "uint") .. bits]
            fields[name] = make(name, part[2], part.hex and base.HEX or base.DEC, part.names, part.mask)
        end
    end
    return { title = title, size = size, parts = parts }
end

local BTH = header("Base transport header", BTH_BYTES, {
    { "opcode", "Opcode", 0, 1, hex = true, names = OPCODES },
    { "pad", "Pad bytes", 1, 1, mask = 0x30 },
    { "pkey", "Partition key", 2, 2, hex = true },
    { "qp", "Destination queue pair", 5, 3, hex = true },
    { "ack_request", "Acknowledgement requested", 8, 1, flag = 0x80 },
    { "retransmission", "Retransmission", 8, 1, flag = 0x20 },
    { "has_timestamp", "Has a timestamp", 8, 1, flag = 0x10 },
    { "has_extension", "Has an extension header", 8, 1, flag = 0x08 },
    { "psn", "PSN", 9, 3 },
})
local METH = header("Message header", 4, {
    { "rqmsn", "Receive queue MSN", 0, 2 },
    { "msn", "MSN", 2, 2 },
})
local TSETH = header("Timestamp header", 4, { { "timestamp", "Timestamp (ticks)", 0, 2 } })
local RETH = header("RDMA header", 16, {
    { "address", "Address", 0, 8, hex = true },
    { "rkey", "Key", 8, 4, hex = true },
    { "length", "Message length", 12, 4 },
})
local IMMEDIATE = header("Immediate", 4, { { "immediate", "Immediate", 0, 4 } })
local EXTENSION = header("Extension header", 4, {
    { "extension.fields", "Fields", 0, 1, mask = 0xf0 },
    { "extension.echoes", "Echoes", 0, 1, mask = 0x0f },
    { "extension.backlog", "Backlog (units of 256 bytes)", 1, 3 },
})
local FIELD = header("Plug-in's field", 4, { { "field", "Value", 0, 4 } })
local ECHO = header("Echoed tag", 12, {
    { "echo.ev", "Entropy value", 0, 4, hex = true },
    { "echo.locator", "Locator", 6, 2, hex = true },
    { "echo.signal", "Signal", 8, 1, mask = 0xf0, names = SIGNALS },
    { "echo.value", "Value", 8, 3, mask = 0x0fffff },
})
local TAG = header("Telemetry tag", 8, {
    { "tag.locator", "Locator", 0, 2, hex = true },
    { "tag.signal", "Signal", 2, 1, mask = 0xf0, names = SIGNALS },
    { "tag.value", "Value", 2, 3, mask = 0x0fffff },
})
local CONTROL = {
    [0xd1] = header("Acknowledgement header", 4, {
        { "ack.syndrome", "Syndrome", 0, 1, hex = true, names = SYNDROMES },
        { "ack.msn", "Messages finished", 1, 3 },
    }),
    [0xd8] = header("Endpoint request", 16, {
        { "request.op", "Operation", 1, 1, mask = 0x03, names = OPERATIONS },
        { "request.ports", "Working ports", 4, 4, hex = true },
        { "request.timestamp", "Timestamp (ticks)", 12, 2 },
    }),
    [0xd9] = header("Endpoint response", 36, {
        { "response.op", "Operation", 1, 1, mask = 0x0c, names = OPERATIONS },
        { "response.timestamp", "Timestamp (ticks)", 28, 2 },
    }),
    [0xdc] = header("Selective acknowledgement", 36, {
        { "sack.mark", "Path mark", 1, 1, mask = 0x60, names = MARKS },
        { "sack.answers_probe", "Answers a probe", 1, 1, flag = 0x02 },
        { "sack.ack_offset", "Offset of the causing PSN", 2, 2, signed = true },
        { "sack.ev", "Entropy value of the cause", 4, 4, hex = true },
        { "sack.requester", "Requester queue pair", 8, 2, hex = true },
        { "sack.responder", "Responder queue pair", 10, 2, hex = true },
        { "sack.cack", "Cumulative PSN", 13, 3 },
        { "sack.mpr", "Maximum PSN range (units of 128)", 17, 1 },
        { "sack.offset", "Offset of the bitmap", 18, 2, signed = true },
        { "sack.bitmap", "Bitmap", 20, 8, hex = true },
        { "sack.timestamp", "Echoed timestamp (ticks)", 28, 2 },
        { "sack.out_of_order", "Packets out of order", 30, 2, mask = 0x7fff },
        { "sack.restore", "Restore the window", 32, 1, flag = 0x80 },
        { "sack.penalty", "Window penalty", 32, 1, mask = 0x7f },
        { "sack.received", "Received (units of 256 bytes)", 33, 3 },
    }),
    [0xdd] = header("Negative acknowledgement", 20, {
        { "nack.reason", "Reason", 2, 1, hex = true, names = REASONS },
        { "nack.ev", "Entropy value", 4, 4, hex = true },
        { "nack.requester", "Requester queue pair", 8, 2, hex = true },
        { "nack.responder", "Responder queue pair", 10, 2, hex = true },
        { "nack.psn", "PSN", 13, 3 },
        { "nack.timestamp", "Echoed timestamp (ticks)", 18, 2 },
    }),
    [0xde] = header("Reliability probe", 16, {
        { "probe.id", "Probe id", 4, 2 },
        { "probe.requester", "Requester queue pair", 8, 2, hex = true },
        { "probe.responder", "Responder queue pair", 10, 2, hex = true },
        { "probe.timestamp", "Timestamp (ticks)", 12, 2 },
    }),
}

mrc.fields = fields
local too_short = ProtoExpert.new(
    "mrc.too_short", "Ends inside a header", expert.group.MALFORMED, expert.severity.ERROR
)
local bad_icrc = ProtoExpert.new("mrc.bad_icrc", "Bad iCRC", expert.group.CHECKSUM, expert.severity.ERROR)
mrc.experts = { too_short, bad_icrc }

local dscp_field, ecn_field = Field.new("ipv6.tclass.dscp"), Field.new("ipv6.tclass.ecn")
local label_field = Field.new("ipv6.flow")
local source_field, destination_field = Field.new("ipv6.src"), Field.new("ipv6.dst")
local udp_length_field = Field.new("udp.length")
local udp_ports = DissectorTable.get("udp.port")
local roce = udp_ports:get_dissector(ROCE_PORT)

local function add_extension(buffer, headers)
    local at = 0
    for _, own in ipairs(headers) do at = at + own.size end
    if math.floor(buffer(8, 1):uint() / 0x08) % 2 == 1 and at < buffer:len() then
        local counts = buffer(at, 1):uint()
        table.insert(headers, EXTENSION)
        for _ = 1, math.floor(counts / 0x10) do table.insert(headers, FIELD) end
        for _ = 1, counts % 0x10 do table.insert(headers, ECHO) end
    end
    return headers
end

local function headers_of(buffer, opcode, flags)
    if opcode > 0xcb then
        return add_extension(buffer, { BTH, CONTROL[opcode] })
    end
    local headers = { BTH, METH }
    if math.floor(flags / 0x10) % 2 == 1 then table.insert(headers, TSETH) end
    table.insert(add_extension(buffer, headers), RETH)
    if opcode == 0xc9 or opcode == 0xcb then table.insert(headers, IMMEDIATE) end
    return headers
end

-- A trimmed or snapped frame has only some of its parts. Returns where the headers would end.
local function add_headers(buffer, root, headers)
    local start = 0
    for _, own in ipairs(headers) do
        if start < buffer:len() then
            local tree = root:add(buffer(start, math.min(own.size, buffer:len() - start)), own.title)
            for _, part in ipairs(own.parts) do
                if start + part[3] + part[4] <= buffer:len() then
                    tree:add(fields["mrc." .. part[1]], buffer(start + part[3], part[4]))
                end
            end
        end
        start = start + own.size
    end
    return start
end

local CRC_TABLE = {}
for byte = 0, 255 do
    local crc = byte
    for _ = 1, 8 do
        crc = bit.bxor(bit.rshift(crc, 1), bit.band(crc, 1) == 1 and 0xedb88320 or 0)
    end
    CRC_TABLE[byte] = crc
end

local function innermost(field)
    local all = { field() }
    return all[#all]
end

local function short(number)
    return string.char(math.floor(number / 256), number % 256)
end

-- The iCRC covers all from the inner IPv6 header on, with ones for what may change on the way.
local function compute_icrc(buffer, info)
    local covered = table.concat({
        string.rep("\255", 8), "\111\255\255\255", short(UDP_BYTES + buffer:len()), "\17\255",
        innermost(source_field).range:raw(), innermost(destination_field).range:raw(),
        short(info.src_port), short(info.dst_port), short(innermost(udp_length_field).value), "\255\255",
        buffer:raw(0, 4), "\255", buffer:raw(5, buffer:len() - 5 - ICRC_BYTES),
    })
    local crc = 0xffffffff
    for at = 1, #covered do
        crc = bit.bxor(bit.rshift(crc, 8), CRC_TABLE[bit.band(bit.bxor(crc, covered:byte(at)), 0xff)])
    end
    return bit.bnot(crc) % 0x100000000
end

local function add_tail(buffer, info, root, start)
    local icrc_at = buffer:reported_len() - ICRC_BYTES
    local length = icrc_at - start - math.floor(buffer(1, 1):uint() / 0x10) % 4
    if length < 0 then
        root:add_proto_expert_info(too_short)
        return
    end
    root:add(fields.payload_length, length):set_generated()
    if length > 0 and start < buffer:len() then
        root:add(fields.payload, buffer(start, math.min(length, buffer:len() - start)))
    end
    if buffer:len() == buffer:reported_len() then
        root:add_le(fields.icrc, buffer(icrc_at, ICRC_BYTES))
        -- Lua is too slow to go through every payload, so only packets without one are checked.
        if length == 0 and source_field() then
            local is_right = compute_icrc(buffer, info) == buffer(icrc_at, ICRC_BYTES):le_uint()
            root:add(fields.icrc_ok, is_right):set_generated()
            if not is_right then root:add_proto_expert_info(bad_icrc) end
        end
    end
end

function mrc.dissector(buffer, info, tree)
    local opcode = buffer:len() >= BTH_BYTES and buffer(0, 1):uint() or 0
    if opcode < FIRST_MRC_OPCODE or not OPCODES[opcode] then
        return roce and roce:call(buffer, info, tree) or 0
    end
    -- Switches trim and mark the outer header, which is the first.
    local dscp, ecn, label = dscp_field(), ecn_field(), label_field()
    local trimmed = dscp ~= nil and (dscp.value == TRIMMED or dscp.value == TRIMMED_LAST_HOP)
    local congested = ecn ~= nil and ecn.value == 3
    local ev = (label and label.value % 0x10000 or 0) * 0x10000 + info.src_port
    local root, flags = tree:add(mrc, buffer()), buffer(8, 1):uint()
    root:add(fields.ev, ev):set_generated()
    root:add(fields.trimmed, trimmed):set_generated()
    root:add(fields.congested, congested):set_generated()
    local start = add_headers(buffer, root, headers_of(buffer, opcode, flags))
    local is_notice = dscp ~= nil and dscp.value == NOTICE
    if not (trimmed or is_notice) then add_tail(buffer, info, root, start) end
    -- A NACK for a trim repeats the trimmed packet's UDP length (MRC 7.5.5.6).
    local stated = innermost(udp_length_field).value
    if opcode == NACK and stated > UDP_BYTES + buffer:reported_len() then
        root:add(fields.trimmed_length, stated):set_generated()
    end

    info.cols.protocol = "MRC"
    info.cols.info = string.format(
        "%s PSN=%d EV=0x%x%s%s%s", OPCODES[opcode], buffer(9, 3):uint(), ev,
        math.floor(flags / 0x20) % 2 == 1 and " [resent]" or "",
        trimmed and " [trimmed]" or is_notice and " [notice]" or "", congested and " [marked]" or ""
    )
    return buffer:len()
end

local tag = Proto("mrc_tag", "Telemetry tag")
local ethertypes = DissectorTable.get("ethertype")

function tag.dissector(buffer, info, tree)
    add_headers(buffer, tree:add(tag, buffer(0, TAG.size)), { TAG })
    ethertypes:try(buffer(6, 2):uint(), buffer(TAG.size):tvb(), info, tree)
end

ethertypes:add(ETHERTYPE_TAG, tag)
udp_ports:add(ROCE_PORT, mrc)
udp_ports:add(PRINTED_PORT, mrc)
