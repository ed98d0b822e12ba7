// The named tuples of sampler/tables, field for field. Every field is 8 bytes.
#pragma once

using u8 = unsigned char;
using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;

constexpr u32 WHOLE_WARP = 0xffffffffu;

struct alignas(16) Reading {
    int check, exp_val, sign, tie;
};
struct alignas(16) Field {
    int word, shift, mask, first_phasor;
};
struct Group {
    int sites, cases, first_gap, first_cut, first_effect;
};
struct alignas(16) Node {
    u64 value;
    u32 children[2];
};

struct CoreTables {
    const u64* signatures;
    const int* record_starts;
    const int* record_words;
    const u64* record_masks;
    const Reading* readings;
    const u64* scored;
    const Field* fields;
    const void* phasors;
    const int* steps;
    i64 num_readings;
    i64 num_observables;
    i64 first_filter_word;
    i64 first_result_word;
    double lightest_branch;
};

struct NoiseTables {
    u64 faulty;
    u64 candidate;
    const u64* survival;
    const u64* cuts;
    const int* picks;
    const u64* silent_survival;
    const u64* silent_cuts;
    const int* silent_picks;
    const int* closing_starts;
    const u64* closing_cuts;
    const int* closing_effects;
    const int* pick_events;
    const int* closing_events;
    const int* event_sites;
    const int* member_starts;
    const u64* member_cuts;
    const int* member_effects;
    const Group* groups;
    const u64* gaps;
    const u64* case_cuts;
    const int* case_effects;
    i64 bucket_shift;
    i64 silent_shift;
    i64 closing_shift;
    i64 has_sites;
    i64 has_members;
    i64 num_deciding_groups;
    i64 num_groups;
    i64 num_deciding_coins;
    i64 num_coins;
};

struct Tree {
    Node* nodes;
    u32* links;
    u64* keys;
    u32* used;
    i64 capacity;
    i64 slot_mask;
};

enum Tally { DISCARDS, KEPT, ERRORS, CLEAN, LISTED, FIRST_OBSERVABLE };
enum Lists { LIST_NONE, LIST_ERRORS, LIST_KEPT };

struct Batch {
    u32* tallies;
    u64* rows;
    u8* kept;
    double* exp_vals;
    u32* listed;
    const u64* injected;
    const int* injected_effects;
    i64 injected_words;
    u64 key;
    u64 first_shot;
    i64 shots;
    i64 wants_records;
    i64 row_words;
    i64 num_exp_vals;
    i64 lists;
    i64 list_capacity;
    i64 skips_clean;
};

// A shot that has passed the sieve.
struct QueuedShot {
    u32 bits;
    __device__ u32 row() const { return bits >> 1; }
    __device__ bool is_faulty() const { return bits & 1; }
};

// The length counts past the capacity, so that the host sees an overflow.
struct Queue {
    QueuedShot* shots;
    u32* length;
    i64 capacity;
    __device__ u32 size() const { return min(i64(*length), capacity); }
};
