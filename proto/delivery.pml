/*
 * weir: delivery of keyed rows to asynchronous multi-master replicas.
 *
 * Properties (both are assertions)
 *   once   no key is committed while the table already holds it
 *   kept   every acknowledged key is in a journal or in the table
 *
 * One attempt, by any proxy on any replica
 *   OPEN    start the INSERT and wait for its header. The running query announces the attempt,
 *           and fences it: once the query is gone, the attempt cannot write,
 *           except for a part that its replica already shows (error 319).
 *   CLAIM   test-and-add the fingerprints. A key that a warm slice lacked is "new".
 *   CHECK   ask each replica in turn whether another INSERT of weir's runs on the table.
 *           With ABSENCE, the last replica may leave Keeper and return. It is excused from CHECK and
 *           LOOKUP once it has been inactive, without a break, for longer than an INSERT can live,
 *           and the others have nothing left to fetch. It can come back with an uncommitted part whose
 *           key was sent again meanwhile, so two witnesses must show the key in the same part.
 *   LOOKUP  then ask each replica in turn for the keys.
 *   DECIDE  on two replicas: duplicate. On one: wait. On none: send. Warm the slice.
 *   SEND    if CHECK or LOOKUP could not finish, send only the "new" keys.
 *   AWAIT   release the rows after a quorum commit. After anything else, start over.
 *
 * Always possible, any number of times: a client sends any key again to any proxy (this also covers
 * a release that a crash undid); a proxy freezes, times out, or crashes and keeps its journal; the
 * server ends an INSERT early, or commits it long after its client left; replication lags.
 * Every attempt has its own deduplication token, so the server's window never helps and is left out.
 * The lease that makes proxies take turns is left out too: safety must not depend on it.
 * Not modelled: progress, materialized views (see retraction.pml), row contents, writers other than weir.
 *
 * crates/weir-simulator/src/model.rs runs the configurations below: the quick ones as a test, and
 * all with "cargo run -p weir-simulator -- --model".
 *
 * To run one by hand, in an empty directory (needs spin and a C compiler); look for "errors: 0":
 *   spin -a [-DSWITCH ...] path/to/delivery.pml
 *   cc -O2 -DSAFETY -o pan pan.c && ./pan -m1000000 -w26
 * After a failure, print the counterexample:
 *   spin -t -p -k delivery.pml.trail [-DSWITCH ...] path/to/delivery.pml
 *
 * Expected to pass
 *   no switch                            Redis may lose anything, provided the loss is noticed
 *   DISK_LOSS                            one replica is also replaced by an empty one
 *   DISK_LOSS REPLICAS=3 INSERTS=2
 *   DISK_LOSS NO_REDIS                   the filter is not needed for safety
 *   ALWAYS_LOOK SILENT_LOSS BYPASS_REDIS a wrong filter is harmless while nobody relies on it
 *   FIXED_ID                             one query id per table: allowed, not needed
 *   ABSENCE                              a replica that stays away is not asked
 *   ABSENCE NO_REDIS REPLICAS=3 INSERTS=2
 *   ABSENCE NO_REDIS DISK_LOSS INSERTS=2
 * KEYS=2 is too large to exhaust quickly; sample it by compiling with -DBITSTATE.
 *
 * Expected to fail: a safeguard is removed
 *   NO_CHECK                     once    look up without asking who else is writing
 *   NO_CHECK FIXED_ID NO_REDIS   once    a fixed query id excludes rivals on one server only
 *   SKIP_UNREACHABLE             once    take a silent replica for an idle one
 *   REOPEN                       once    send a decided batch on a later INSERT
 *   NO_INCARNATION               once    warm a slice that was lost since CLAIM
 *   NO_IDENTITY DISK_LOSS        once    accept LOOKUP from a server replaced since CHECK
 *   ONE_WITNESS                  kept    drop a row whose twin only one replica shows
 *   NO_QUORUM DISK_LOSS          kept    release rows that only one replica holds
 *   ABSENCE NO_ABSENCE_WAIT      once    excuse a replica on which an INSERT may still live
 *   ABSENCE NO_ABSENCE_WATCH     once    overlook that it was back for a moment
 *   ABSENCE NO_ABSENCE_FETCH     once    excuse a replica whose parts the others lack
 *   ABSENCE NO_PART_NAMES        kept    take two uncommitted parts for two copies of one
 * Expected to fail: outside the guarantee
 *   SILENT_LOSS                  once    Redis loses fingerprints unnoticed and is trusted
 *   BYPASS_REDIS                 once    one proxy writes without CLAIM, another trusts the filter
 * Expected to fail: proof that a path is exercised
 *   REACH_FILTER                         "new" keys are sent without a lookup
 *   REACH_RELEASE                        both journals drain
 *   ABSENCE REACH_EXCUSE                 a lookup ends without the absent replica
 */

#ifndef KEYS
#define KEYS 1
#endif
#ifndef REPLICAS
#define REPLICAS 2
#endif
#ifndef INSERTS
#define INSERTS 3               /* running at once: one per proxy, and one whose client left */
#endif
#define PROXIES 2
#define ALL ((1 << KEYS) - 1)   /* sets of keys are bit masks */
#define NONE 255
#define LAST (REPLICAS - 1)

mtype = { IDLE, CLAIM, CHECK, LOOKUP, DECIDE, SEND, AWAIT, OPENED, SENT, COMMITTED };

typedef Insert { mtype state; byte replica; byte rows }

typedef Proxy {
    mtype step = IDLE;
    byte journal;               /* the only field that outlives a crash */
    byte insert = NONE;         /* NONE once the server has ended it; the proxy cannot tell */
    byte batch;
    byte fresh;                 /* keys the filter called new */
    byte asked;                 /* replicas that have answered in this step */
    byte on_one;
    byte on_two;
    byte in_part;               /* keys seen in a committed part, which has one name everywhere */
    bool excused;               /* CHECK has excused the last replica */
    bool same_slice             /* the slice is still the incarnation that CLAIM saw */
}

Proxy proxy[PROXIES];
Insert insert[INSERTS];
byte acked;
byte table;                     /* keys committed in Keeper whose data exists somewhere */
byte parts[REPLICAS];           /* committed keys that each replica holds */
byte phantom[REPLICAS];         /* readable on one replica but not in Keeper; removed or committed later */
byte fingerprints;
bool warm;
bool destroyed;
bool away;                      /* the last replica has no Keeper session, and shows as inactive */
byte stray;                     /* its phantoms from an earlier session, which never commit */
bool long_away;                 /* and has for longer than an INSERT can live */
hidden byte i, j, somewhere;

#define me proxy[p]
#define it insert[q]
#define runs_on(n, r) (n < INSERTS && insert[n % INSERTS].state != 0 && insert[n % INSERTS].replica == r)
#define rival_is(n) (runs_on(n, me.asked) && me.insert != n)
#define rival (rival_is(0) || rival_is(1) || rival_is(2))
#define busy(r) (runs_on(0, r) || runs_on(1, r) || runs_on(2, r))
#define holds(r) (r < REPLICAS && (parts[r % REPLICAS] & it.rows) == it.rows -> 1 : 0)
#define visible (parts[me.asked] | phantom[me.asked] | (me.asked == LAST -> stray : 0))
#define in_keeper(r) (r != LAST || !away)

#ifdef FIXED_ID
#define admits(r) (r < REPLICAS && in_keeper(r) && !busy(r))
#else
#define admits(r) (r < REPLICAS && in_keeper(r))
#endif
#ifdef NO_ABSENCE_WAIT
#define waited away
#else
#define waited (away && long_away)
#endif
#ifdef NO_ABSENCE_FETCH
#define fetched true
#else
#define fetched ((table & ~(parts[0] & parts[LAST - 1])) == 0)
#endif
#ifdef NO_QUORUM
#define QUORUM 1
#else
#define QUORUM 2
#endif
#ifdef NO_CHECK
#define FIRST_QUESTION LOOKUP
#else
#define FIRST_QUESTION CHECK
#endif

inline kept() { assert((acked & ~(proxy[0].journal | proxy[1].journal | table)) == 0) }

inline end_insert(n) {
    for (i : 0 .. PROXIES - 1) {
        if
        :: proxy[i].insert == n -> proxy[i].insert = NONE
        :: else
        fi
    }
    insert[n].state = 0; insert[n].replica = 0; insert[n].rows = 0
}

inline start_over(n) {
    proxy[n].step = IDLE; proxy[n].insert = NONE; proxy[n].batch = 0; proxy[n].fresh = 0;
    proxy[n].asked = 0; proxy[n].on_one = 0; proxy[n].on_two = 0; proxy[n].same_slice = false;
    proxy[n].excused = false; proxy[n].in_part = 0
}

inline send_only(keys) {
    me.batch = keys; me.step = SEND;
    me.fresh = 0; me.asked = 0; me.on_one = 0; me.on_two = 0; me.same_slice = false;
    me.excused = false; me.in_part = 0
}

inline open_on(r) {
    i = (insert[0].state == 0 -> 0 : (insert[1].state == 0 -> 1 : 2));
    insert[i].state = OPENED; insert[i].replica = r;
    me.insert = i; me.batch = me.journal; me.step = CLAIM
}
/* The batch may be empty: that attempt only warms the slice. */
#define may_open(r) (me.step == IDLE && admits(r) && \
    (insert[0].state == 0 || insert[1].state == 0 || insert[INSERTS - 1].state == 0))

inline next_replica(following) {
    me.asked++;
    if
    :: me.asked == REPLICAS -> me.asked = 0; me.step = following
    :: else
    fi
}

inline accept_key(key) { me.journal = me.journal | key; acked = acked | key }

proctype Weir(byte p) {
end:
    do
    :: d_step { accept_key(1) }
    :: d_step { KEYS > 1 -> accept_key(2) }
    :: d_step { may_open(0) -> open_on(0) }
    :: d_step { may_open(1) -> open_on(1) }
    :: d_step { may_open(2) -> open_on(2) }
    :: d_step { me.step == CLAIM ->
#ifndef NO_REDIS
        me.fresh = (warm -> me.batch & ~fingerprints : 0);
        fingerprints = fingerprints | me.batch;
        me.same_slice = true;
#endif
        me.step = FIRST_QUESTION }
#ifdef BYPASS_REDIS
    :: d_step { me.step == CLAIM -> me.step = FIRST_QUESTION }
#endif
    :: d_step { me.step == CHECK && !rival -> next_replica(LOOKUP) }
#ifdef ABSENCE
    /* After the others were checked: a rival that has just ended may have left a part to fetch. */
    :: d_step { me.step == CHECK && me.asked == LAST && waited && fetched ->
        me.excused = true; next_replica(LOOKUP) }
    :: d_step { me.step == LOOKUP && me.asked == LAST && me.excused ->
#ifdef REACH_EXCUSE
        assert(false);
#endif
        me.excused = false; next_replica(DECIDE) }
#endif
    :: d_step { me.step == LOOKUP && !(me.asked == LAST && me.excused) ->
#if defined(ABSENCE) && !defined(NO_PART_NAMES)
        me.on_two = me.on_two | (me.in_part & parts[me.asked]);
        me.in_part = me.in_part | parts[me.asked];
#else
        me.on_two = me.on_two | (me.on_one & visible);
#endif
        me.on_one = me.on_one | visible;
        next_replica(DECIDE) }
#ifndef ALWAYS_LOOK
    /* A replica does not answer, a rival runs, or the proxy chooses to trust the filter. */
    :: d_step { (me.step == CHECK || me.step == LOOKUP) && me.fresh ->
#ifdef REACH_FILTER
        assert(false);
#endif
        send_only(me.fresh) }
#endif
#ifdef SKIP_UNREACHABLE
    :: d_step { me.step == CHECK -> next_replica(LOOKUP) }
#endif
    :: d_step { me.step == DECIDE ->
#ifdef NO_INCARNATION
        me.same_slice = true;
#endif
        if
        :: me.same_slice -> fingerprints = fingerprints | me.on_one; warm = true
        :: else
        fi;
#ifdef ONE_WITNESS
        me.on_two = me.on_one;
#endif
        me.journal = me.journal & ~(me.batch & me.on_two);
        kept();
        send_only(me.batch & ~me.on_one) }
    :: d_step { me.step == SEND && me.batch && me.insert != NONE ->
        insert[me.insert].rows = me.batch; insert[me.insert].state = SENT; me.step = AWAIT }
#ifdef REOPEN
    :: d_step { me.step == SEND && me.batch && me.insert == NONE && insert[0].state == 0 ->
        me.insert = 0; insert[0].state = OPENED }
#endif
    /* Crash, timeout, error, a rival, or nothing to send. The INSERT may live on. */
    :: d_step { me.step != IDLE -> start_over(p) }
    od
}

proctype Query(byte q) {
end:
    do
    :: d_step { it.state == SENT && in_keeper(it.replica) ->
        assert((table & it.rows) == 0);     /* once */
        table = table | it.rows;
        parts[it.replica] = parts[it.replica] | it.rows;
        it.state = COMMITTED }
    :: d_step { it.state == COMMITTED && holds(0) + holds(1) + holds(2) >= QUORUM ->
        for (i : 0 .. PROXIES - 1) {
            if
            :: proxy[i].insert == q -> proxy[i].journal = proxy[i].journal & ~it.rows; start_over(i)
            :: else
            fi
        }
#ifdef REACH_RELEASE
        assert(proxy[0].journal | proxy[1].journal);
#endif
        kept();
        end_insert(q) }
    /* Killed, timed out or failed, before or after the commit. */
    :: d_step { it.state != 0 -> end_insert(q) }
#ifndef NO_PHANTOM
    /* UNKNOWN_STATUS_OF_INSERT, where Keeper never applied the commit. */
    :: d_step { it.state == SENT && in_keeper(it.replica) ->
        phantom[it.replica] = phantom[it.replica] | it.rows; end_insert(q) }
#endif
    od
}

inline survey() {
    somewhere = 0;
    for (i : 0 .. REPLICAS - 1) { somewhere = somewhere | parts[i] }
}

proctype Replica(byte r) {
end:
    do
    :: d_step { table & ~parts[r] & 1 -> parts[r] = parts[r] | 1 }
    :: d_step { table & ~parts[r] & 2 -> parts[r] = parts[r] | 2 }
    :: d_step { phantom[r] -> phantom[r] = 0 }
    /* Keeper applies the commit after the query has ended. */
    :: d_step { phantom[r] ->
        assert((table & phantom[r]) == 0);  /* once */
        table = table | phantom[r]; parts[r] = parts[r] | phantom[r]; phantom[r] = 0 }
#ifdef ABSENCE
    /* Keeper applies nothing of a session that has ended. The INSERTs live on, and may commit later. */
    :: d_step { r == LAST && !away -> away = true; stray = stray | phantom[r]; phantom[r] = 0 }
    :: d_step { r == LAST && stray -> stray = 0 }
    /* Time passes. No INSERT opens on an inactive replica, so the last one dies. */
    :: d_step { r == LAST && away && !long_away && !busy(r) -> long_away = true }
    :: d_step { r == LAST && away ->
#ifndef NO_ABSENCE_WATCH
        long_away = false;
#endif
        away = false }
#endif
#ifdef DISK_LOSS
    /* Once, a replica is replaced by an empty one. */
    :: d_step { !destroyed ->
        destroyed = true; parts[r] = 0; phantom[r] = 0; stray = (r == LAST -> 0 : stray);
        for (j : 0 .. INSERTS - 1) {
            if
            :: runs_on(j, r) -> end_insert(j)
            :: else
            fi
        }
#ifndef NO_IDENTITY
        /* CHECK and LOOKUP must be answered by the same servers. */
        for (j : 0 .. PROXIES - 1) {
            if
            :: proxy[j].step == LOOKUP && proxy[j].asked <= r -> start_over(j)
            :: else
            fi
        }
#endif
        survey(); table = somewhere; kept() }
#endif
    od
}

/* Eviction, restart and a failover that lost writes all end the slice's incarnation. */
proctype Redis() {
end:
    do
    :: d_step { fingerprints = 0; warm = false; proxy[0].same_slice = false; proxy[1].same_slice = false }
    :: d_step { fingerprints = ALL }        /* collisions */
#ifdef SILENT_LOSS
    :: d_step { fingerprints = 0 }
#endif
    od
}

init {
    byte n;
    atomic {
        for (n : 0 .. PROXIES - 1) { run Weir(n) }
        for (n : 0 .. INSERTS - 1) { run Query(n) }
        for (n : 0 .. REPLICAS - 1) { run Replica(n) }
        run Redis()
    }
}
