// Headers, metadata and constants. A switch reads no further than the header after the first IPv6 one.

typedef bit<9> port_t;
typedef bit<32> index_t;
typedef bit<32> bytes_t;

const bit<32> PORTS = 512;
#define MAX_SEGMENTS 6
// A program may mix these files with older copies, so each says which of the optional parts it has.
#define HAS_TAG

const bit<16> ETHERTYPE_IPV6 = 0x86dd;
const bit<16> ETHERTYPE_TAG = 0x88b5;  // IEEE 802's for experiments
const bit<8> NEXT_HEADER_UDP = 17;
const bit<8> NEXT_HEADER_ROUTING = 43;
const bit<8> ROUTING_TYPE_SRH = 4;

const bytes_t OUTER_BYTES = 54;  // Ethernet and IPv6
const bytes_t TAG_BYTES = 8;
const bytes_t TRIMMED_INNER_BYTES = 68;  // inner IPv6, UDP, BTH, METH and TSETH

const bit<6> DSCP_TRIMMABLE = 4;
const bit<6> DSCP_TRIMMABLE_RETX = 8;
const bit<6> DSCP_TRIMMED = 12;
const bit<6> DSCP_TRIMMED_LASTHOP = 16;
const bit<6> DSCP_CONTROL = 46;
const bit<6> DSCP_NOTICE = 48;  // a data packet's headers, which a switch has sent back

const bit<2> ECN_NOT_CAPABLE = 0;
const bit<2> ECN_CONGESTED = 3;

const bit<3> DATA_QUEUE = 0;
const bit<3> PRIORITY_QUEUE = 1;

header ethernet_t {
    bit<48> destination;
    bit<48> source;
    bit<16> ethertype;
}

// Laid out as CSIG's expanded tag. Like a VLAN's, it is followed by the frame's own EtherType.
header tag_t {
    bit<16> locator;
    bit<4> signal;
    bit<20> value;
    bit<8> reserved;
    bit<16> ethertype;
}

header ipv6_t {
    bit<4> version;
    bit<6> dscp;
    bit<2> ecn;
    bit<20> flow_label;
    bit<16> payload_length;
    bit<8> next_header;
    bit<8> hop_limit;
    bit<128> source;
    bit<128> destination;
}

header srh_t {
    bit<8> next_header;
    bit<8> length;  // in units of 8 bytes, less the first 8
    bit<8> routing_type;
    bit<8> segments_left;
    bit<8> last_entry;
    bit<8> flags;
    bit<16> tag;
}

header segment_t {
    bit<128> sid;
}

header udp_ports_t {
    bit<16> source_port;
    bit<16> destination_port;
}

struct headers_t {
    ethernet_t ethernet;
    tag_t tag;
    ipv6_t ipv6;
    srh_t srh;
    segment_t[MAX_SEGMENTS] segments;
    udp_ports_t udp;
}

struct metadata_t {
    bytes_t ecn_min;
    bytes_t ecn_max;
    bytes_t ecn_ramp;
}

error {
    NotIpv6,
    NotSrh,
    LengthBeyondFrame
}
