// Ethernet, any tag and IPv6, then any segment routing header or UDP ports.
// Anything but IPv6 is an error.

parser FrameParser(
    packet_in frame, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std
) {
    bit<8> segments_to_read;
    bit<16> ethertype;
    bytes_t outer = OUTER_BYTES;

    state start {
        frame.extract(hdr.ethernet);
        ethertype = hdr.ethernet.ethertype;
        transition select(ethertype) {
#ifdef HAS_TAG
            ETHERTYPE_TAG: tag;
#endif
            default: ipv6;
        }
    }

#ifdef HAS_TAG
    state tag {
        frame.extract(hdr.tag);
        ethertype = hdr.tag.ethertype;
        outer = OUTER_BYTES + TAG_BYTES;
        transition ipv6;
    }
#endif

    state ipv6 {
        verify(ethertype == ETHERTYPE_IPV6, error.NotIpv6);
        frame.extract(hdr.ipv6);
        verify(hdr.ipv6.version == 6, error.NotIpv6);
        verify(
            outer + (bytes_t) hdr.ipv6.payload_length <= std.packet_length, error.LengthBeyondFrame
        );
        transition select(hdr.ipv6.next_header) {
            NEXT_HEADER_ROUTING: srh;
            NEXT_HEADER_UDP: udp;
            default: accept;
        }
    }

    state udp {
        frame.extract(hdr.udp);
        transition accept;
    }

    state srh {
        frame.extract(hdr.srh);
        verify(hdr.srh.routing_type == ROUTING_TYPE_SRH, error.NotSrh);
        segments_to_read = hdr.srh.last_entry;
        transition segment;
    }

    state segment {
        frame.extract(hdr.segments.next);
        segments_to_read = segments_to_read - 1;
        transition select(segments_to_read) {
            0xff: accept;
            default: segment;
        }
    }
}

control FrameDeparser(packet_out frame, in headers_t hdr) {
    apply {
        frame.emit(hdr);
    }
}
