/* v1model's hash algorithms, as hashes.py defines them, over fields and then a payload. */

typedef struct {
    const u8 *fields, *payload;
    u64 field_bytes, payload_bytes;
} message;

/* Row n is the CRC of a byte that n zeros follow, so eight bytes take eight independent loads. */
typedef u32 crc_table[8][256];
static crc_table crc16_table, crc32_table;

static void fill_crc_table(crc_table table, u32 polynomial) {
    for (u32 byte = 0; byte < 256; byte++) {
        u32 crc = byte;
        for (int row = 0; row < 8; row++) {
            for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? polynomial : 0);
            table[row][byte] = crc;
        }
    }
}

__attribute__((constructor)) static void fill_crc_tables(void) {
    fill_crc_table(crc16_table, 0xA001);
    fill_crc_table(crc32_table, 0xEDB88320);
}

OUTLINE u32 continue_crc(crc_table table, u32 crc, const u8 *p, u64 count) {
    for (; count >= 8; p += 8, count -= 8) {
        u64 word;
        memcpy(&word, p, 8);
        word ^= crc;
        crc = table[7][(u8)word] ^ table[6][(u8)(word >> 8)] ^ table[5][(u8)(word >> 16)] ^
              table[4][(u8)(word >> 24)] ^ table[3][(u8)(word >> 32)] ^
              table[2][(u8)(word >> 40)] ^ table[1][(u8)(word >> 48)] ^ table[0][word >> 56];
    }
    while (count--) crc = crc >> 8 ^ table[0][(u8)(crc ^ *p++)];
    return crc;
}

INLINE u32 crc_of(crc_table table, u32 crc, message m) {
    crc = continue_crc(table, crc, m.fields, m.field_bytes);
    return m.payload_bytes ? continue_crc(table, crc, m.payload, m.payload_bytes) : crc;
}

INLINE u64 hash_crc16(message m) { return crc_of(crc16_table, 0, m); }
INLINE u64 hash_crc32(message m) { return crc_of(crc32_table, 0xFFFFFFFF, m) ^ 0xFFFFFFFF; }

INLINE u64 length_of(message m) { return m.field_bytes + m.payload_bytes; }

INLINE u64 byte_of(message m, u64 i) {
    return i < m.field_bytes ? m.fields[i] : m.payload[i - m.field_bytes];
}

OUTLINE u64 hash_csum16(message m) {
    u64 sum = 0;
    for (u64 i = 0; i < length_of(m); i++) sum += byte_of(m, i) << (i % 2 ? 0 : 8);
    while (sum >> 16) sum = (sum >> 16) + (sum & 0xFFFF);
    return sum ^ 0xFFFF;
}

OUTLINE u64 hash_xor16(message m) {
    u64 sum = 0;
    for (u64 i = 0; i < length_of(m); i++) sum ^= byte_of(m, i) << (i % 2 ? 0 : 8);
    return sum;
}

OUTLINE u64 hash_identity(message m) {
    u64 value = 0;
    for (u64 i = 0; i < length_of(m) && i < 8; i++) value = value << 8 | byte_of(m, i);
    return value;
}
