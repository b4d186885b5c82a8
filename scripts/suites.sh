# shellcheck shell=bash
# Runs the pg_regress, isolation and TAP suites in a sandbox.
#
# TESTS="scan 010_switch" picks some by name.  JOBS TAP tests run at once.  The
# logs of a failed run are kept in results/test.

# shellcheck source=scripts/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

passed=0
failed=0

declare -A RELEASES=([0_1]=1c91b9264b1d1ea6921a350631b6f4723323992c [0_2]=044963fe6ed51ec2197185c4d1768eaa777110c3)
declare -A release_builds=()

# These TAP tests start first, so that none of them is left to run alone at the end.
LONGEST=(091_releases 095_pg_upgrade 064_uploader 034_rollups 070_archive 060_link_faults 042_disk_faults
	025_histories 035_clock 030_maintenance 016_differential 039_slow_jobs 041_power_cut 077_archive_kills 090_self_update)

# Our own assertions work even in a server that was built without them.  Backtraces need only -g1.
COPT="-g1 ${COPT:-} -DUSE_ASSERT_CHECKING"

# Some builds of PostgreSQL lack the Perl modules; Debian's serve them too.
find_tap_modules() {
	local directory
	for directory in "$PGXS_TESTS/perl" /usr/lib/postgresql/*/lib/pgxs/src/test/perl; do
		if [ -f "$directory/PostgreSQL/Test/Cluster.pm" ]; then
			TAP_MODULES=$directory
			return
		fi
	done
	die "PostgreSQL's TAP modules are missing; Debian has them in postgresql-server-dev-all"
}

# Starts to install a release from the repository's history, if a chosen test names
# its variable: CED_0_1_POSTGRES for 0_1.
start_release() {
	local release=$1 variable=CED_$1_POSTGRES commit=${RELEASES[$1]} name wanted=
	for name in $(chosen t/*.pl); do
		if grep -q "$variable" "t/$name.pl"; then wanted=1; fi
	done
	[ -n "$wanted" ] && git -C "$SOURCE" cat-file -e "$commit" 2>/dev/null || return 0
	mkdir "source_$release"
	git -C "$SOURCE" archive "$commit" | tar -C "source_$release" -xf -
	COPT='-O0 -g0' install_copy "$PG_CONFIG" "$WORK/pg_$release" "${CED_BUILD_DIR:-$WORK/build}_$release" \
		"source_$release" >/dev/null &
	release_builds[$release]=$!
	export "$variable=$(dirname "$WORK/pg_$release$("$PG_CONFIG" --bindir)")"
}

# Builds the sandbox and copies the tests into it.  The arguments are further packages.
prepare_suites() {
	local inputs=(README.md CHANGELOG.md docs expected fuzz monitoring proto sql_tests src t) input release
	need_build_packages libipc-run-perl pgbouncer openssl procps python3-psycopg \
		python3-psycopg2 python3-asyncpg python3-django python3-alembic "$@"
	PGXS_TESTS=$(dirname "$("$PG_CONFIG" --pgxs)")/../test
	find_tap_modules
	make_sandbox
	if [ -n "${CED_OTHER_PG_CONFIG:-}" ]; then
		install_copy "$CED_OTHER_PG_CONFIG" "$WORK/pg_other" "${CED_BUILD_DIR:-$WORK/build}_other"
		CED_OTHER_POSTGRES=$(dirname "$WORK/pg_other$("$CED_OTHER_PG_CONFIG" --bindir)")
		export CED_OTHER_POSTGRES
	fi
	for input in "${inputs[@]}"; do
		if [ -e "$SOURCE/$input" ]; then tar -C "$SOURCE" --exclude='*.[od]' -cf - "$input" | tar -xf -; fi
	done
	ln -s sql_tests sql
	ln -s sql_tests/specs specs
	mkdir -p out/tmp_check include

	# For the tests that compile programs against conda's headers; see the Makefile.
	echo '#include <locale.h>' >include/xlocale.h
	export C_INCLUDE_PATH=$WORK/include${C_INCLUDE_PATH:+:$C_INCLUDE_PATH}
	give_to_server_user
	for release in "${!RELEASES[@]}"; do start_release "$release"; done
}

# Prints the chosen names among these files.
chosen() {
	local file name
	for file in "$@"; do
		name=$(basename "${file%.*}")
		if [ -e "$file" ] && [[ -z ${TESTS:-} || " $TESTS " = *" $name "* ]]; then echo "$name"; fi
	done
}

# Adds up a suite's results.  One that broke down counts as a failure.
tally() {
	local status=$1 good=$2 bad=$3
	if [ "$status" != 0 ] && [ "$bad" = 0 ]; then bad=1; fi
	passed=$((passed + good))
	failed=$((failed + bad))
}

run_regress() {
	local program=$1 suite=$2 status=0
	shift 2
	[ $# -gt 0 ] || return 0
	as_server_user "$PGXS_TESTS/$program" --bindir="$BIN" --inputdir=. --outputdir="out/$suite" \
		--temp-instance="instance_$suite" --temp-config=sql_tests/test.conf --encoding=UTF8 \
		--load-extension=ced_fdw "$@" | tee "$suite.log" || status=$?
	tally "$status" "$(grep -cE '\.\.\. ok|^ok ' "$suite.log")" "$(grep -cE '\.\.\. FAILED|^not ok ' "$suite.log")"
	cat "out/$suite/regression.diffs" 2>/dev/null || true
}

run_tap() {
	local files=() name status=0
	for name in "${LONGEST[@]}" "$@"; do
		if [[ " $* " = *" $name "* && " ${files[*]} " != *" t/$name.pl "* ]]; then files+=("t/$name.pl"); fi
	done
	[ $# -gt 0 ] || return 0
	as_server_user env PG_REGRESS="$PGXS_TESTS/regress/pg_regress" PG_CONFIG="$PG_CONFIG" TESTDIR="$WORK/out" \
		TESTDATADIR="$WORK/out/tmp_check" TESTLOGDIR="$WORK/out/tmp_check/log" PERL_TEST_HARNESS_DUMP_TAP="$WORK/out/tap" \
		prove --timer -j "${JOBS:-$(($(nproc) + 1))}" -I "$TAP_MODULES" -I t/lib "${files[@]}" || status=$?
	tally "$status" "$(cat out/tap/t/* | grep '^ok ' | grep -c -v -E '^ok [0-9]+ # skip')" "$(cat out/tap/t/* | grep -c '^not ok ')"
}

keep_logs() {
	mkdir -p "$SOURCE/results" 2>/dev/null || return 0
	rm -rf "${SOURCE:?}/results/test"
	mkdir "$SOURCE/results/test"
	tar -C out --exclude='*_data' -cf - . | tar -C "$SOURCE/results/test" --no-same-owner -xf -
	echo "Logs and outputs are in results/test."
}

# shellcheck disable=SC2046 # the names have no spaces
run_suites() {
	local release
	run_regress regress/pg_regress regress $(chosen sql_tests/*.sql)
	run_regress isolation/pg_isolation_regress isolation $(chosen specs/*.spec)
	for release in "${!release_builds[@]}"; do
		wait "${release_builds[$release]}" || die "release ${release/_/.} does not build"
	done
	run_tap $(chosen t/*.pl)
}

report_suites() {
	if [ $failed != 0 ]; then keep_logs; fi
	grep -r -i -E '^(ok [0-9]+|1\.\.0) # skip' out/tap 2>/dev/null | sed -E 's|^out/tap/([^:]*):[^#]*# \w+|Skipped in \1:|' | sort -u || true
	echo "$passed passed, $failed failed"
	[ $failed = 0 ] && [ $passed != 0 ]
}
