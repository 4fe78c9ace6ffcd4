/* Numbers of WIDE_WORDS words, lowest first, for a program that needs more than 128 bits. */

typedef struct {
    u64 word[WIDE_WORDS];
} wide;

#define EACH_WORD for (u64 i = 0; i < WIDE_WORDS; i++)

OUTLINE wide wide_of_words(const u64 *words, u64 count) {
    wide r;
    EACH_WORD r.word[i] = i < count ? words[i] : 0;
    return r;
}

INLINE void words_of_wide(u64 *words, u64 count, wide a) { memcpy(words, a.word, 8 * count); }

OUTLINE wide extend(u128 a, u64 fill) {
    wide r;
    EACH_WORD r.word[i] = i < 2 ? (u64)(a >> 64 * i) : fill;
    return r;
}

INLINE wide wide_of(u128 a) { return extend(a, 0); }
INLINE wide signed_wide_of_u128(u128 a) { return extend(a, 0 - (u64)(a >> 127)); }
INLINE wide signed_wide_of_u64(u64 a) { return signed_wide_of_u128(signed_u128_of_u64(a)); }
INLINE u128 narrow(wide a) { return join(a.word[1], a.word[0]); }

OUTLINE wide and_wide(wide a, wide b) { EACH_WORD a.word[i] &= b.word[i]; return a; }
OUTLINE wide or_wide(wide a, wide b) { EACH_WORD a.word[i] |= b.word[i]; return a; }
OUTLINE wide xor_wide(wide a, wide b) { EACH_WORD a.word[i] ^= b.word[i]; return a; }
OUTLINE wide not_wide(wide a) { EACH_WORD a.word[i] = ~a.word[i]; return a; }

OUTLINE wide add_wide(wide a, wide b) {
    u128 sum = 0;
    EACH_WORD a.word[i] = (u64)(sum = (sum >> 64) + a.word[i] + b.word[i]);
    return a;
}

OUTLINE wide sub_wide(wide a, wide b) { return not_wide(add_wide(not_wide(a), b)); }

OUTLINE wide mul_wide(wide a, wide b) {
    wide r = wide_of(0);
    EACH_WORD {
        u128 sum = 0;
        for (u64 j = 0; i + j < WIDE_WORDS; j++) {
            sum = (sum >> 64) + r.word[i + j] + (u128)a.word[i] * b.word[j];
            r.word[i + j] = (u64)sum;
        }
    }
    return r;
}

/* An index below zero has wrapped, so it too is out of range. */
INLINE u64 word_at(const wide *a, u64 i) { return i < WIDE_WORDS ? a->word[i] : 0; }

OUTLINE wide shl_wide(wide a, u64 n) {
    wide r;
    EACH_WORD {
        u128 pair = join(word_at(&a, i - n / 64), word_at(&a, i - n / 64 - 1));
        r.word[i] = (u64)(pair << n % 64 >> 64);
    }
    return r;
}

OUTLINE wide shr_wide(wide a, u64 n) {
    wide r;
    EACH_WORD {
        u128 pair = join(word_at(&a, i + n / 64 + 1), word_at(&a, i + n / 64));
        r.word[i] = (u64)(pair >> n % 64);
    }
    return r;
}

INLINE u64 sign_of(const wide *a) { return a->word[WIDE_WORDS - 1] >> 63; }

OUTLINE wide signed_shr_wide(wide a, u64 n) {
    return sign_of(&a) ? not_wide(shr_wide(not_wide(a), n)) : shr_wide(a, n);
}

OUTLINE u64 equal_wide(wide a, wide b) { return !memcmp(a.word, b.word, sizeof a.word); }

OUTLINE u64 less_wide(wide a, wide b) {
    u64 less = 0;
    EACH_WORD less = a.word[i] == b.word[i] ? less : a.word[i] < b.word[i];
    return less;
}

OUTLINE u64 signed_less_wide(wide a, wide b) {
    return sign_of(&a) == sign_of(&b) ? less_wide(a, b) : sign_of(&a);
}

DEFINE_EXTREMES(wide)

/* Long division. There is always a spare bit above the operands, so `rest` cannot overflow. */
OUTLINE wide div_wide(wide a, wide b) {
    wide quotient = wide_of(0), rest = quotient;
    if (equal_wide(b, quotient)) return quotient;
    for (u64 bit = 64 * WIDE_WORDS; bit--;) {
        rest = shl_wide(rest, 1);
        rest.word[0] |= a.word[bit / 64] >> bit % 64 & 1;
        if (less_wide(rest, b)) continue;
        rest = sub_wide(rest, b);
        quotient.word[bit / 64] |= (u64)1 << bit % 64;
    }
    return quotient;
}

OUTLINE wide mod_wide(wide a, wide b) {
    return equal_wide(b, wide_of(0)) ? b : sub_wide(a, mul_wide(div_wide(a, b), b));
}

OUTLINE wide load_wide(const u8 *p, u64 at, u64 width) {
    wide r;
    EACH_WORD {
        u64 part = min_u64(width, 64);
        r.word[i] = load_u64(p, at + (width -= part), part);
    }
    return r;
}

OUTLINE void store_wide(u8 *p, u64 at, u64 width, wide value) {
    EACH_WORD {
        u64 part = min_u64(width, 64);
        store_u64(p, at + (width -= part), part, value.word[i]);
    }
}

/* As SplitMix64.draw. There are at least twice as many words as `most` fills. */
OUTLINE wide draw_wide(u64 *state, wide most) {
    wide fraction = wide_of(0);
    u64 count = 1;
    EACH_WORD count = most.word[i] ? i + 1 : count;
    for (u64 i = count; i--;) fraction.word[i] = random_word(state);
    return shr_wide(add_wide(mul_wide(fraction, most), fraction), 64 * count);
}
