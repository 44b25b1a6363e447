"""The numbers that fix every key, on the CPU and the GPU. Changing one breaks every stored corpus."""

# A unit is one normalised character in 32 bits: its base code point above two flags, plus its marks.
FLAG_BITS = 2
ALONE = 1  # from a script without spaces, so a word by itself
MARKED = 2
SPACE = ord(" ") << FLAG_BITS
LETTER_I = ord("i") << FLAG_BITS
DOT_ABOVE = 0xE86BB8DA  # the marks of U+0307 in the table
REPLACEMENT = 0xFFFD
LAST_CODE_POINT = 0x10FFFF
# Table entries from here up are not units. They number a row of `Table.irregular`.
IRREGULAR = 0xFFFF0000
MAX_UNITS_PER_CODE_POINT = 3

MIX32_FIRST = 0x21F0AAAD
MIX32_SECOND = 0x735A2D97
MIX64_FIRST = 0xBF58476D1CE4E5B9
MIX64_SECOND = 0x94D049BB133111EB
GOLDEN32 = 0x9E3779B9
GOLDEN64 = 0x9E3779B97F4A7C15

WORD_BASE = 0xD1342543DE82EF95
LOW_BASE = 0x915F77F5
HIGH_BASE = 0x93D765DD

EMPTY = 0xFFFFFFFF  # a bin that no shingle fell in
