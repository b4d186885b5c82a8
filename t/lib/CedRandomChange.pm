# Random changes to a CedRandomTable and its twin: writes, DDL, merges and transactions.
package CedRandomChange;

use strict;
use warnings;

use CedRandom qw(pick chance between weighted quote);
use CedRandomExpression qw(condition time_range);
use CedRandomScope;
use CedRandomTypes qw(any_type);
use Exporter 'import';

our @EXPORT_OK = qw(change);

sub _on_both
{
	my ($statement) = @_;
	return 'SELECT change(' . quote($statement) . ')';
}

sub _update
{
	my ($table, $scope) = @_;
	my $column = pick($table->columns);
	my $value = pick(($column == $table->{time} ? () : 'NULL'), $scope->literal($column, 'own type'));
	my $change = "UPDATE \@t AS t SET $column->{name} = $value";
	my $where = condition($scope, 1);

	return _on_both(
		pick("$change WHERE id % 3 = 0 AND $where",
			"$change FROM generate_series(1, 300) AS g WHERE id = g / 2 * 13 AND $where")
		  . pick('', ' RETURNING t.*'));
}

sub _delete
{
	my ($table, $scope) = @_;
	my $where = condition($scope, 1);

	return _on_both(
		'DELETE FROM @t AS t '
		  . pick(
			'WHERE ' . time_range($scope),
			"WHERE $where AND id < " . between(0, $table->{rows} / 2),
			"WHERE $where AND id % 5 = 1",
			"USING generate_series(1, 300) AS g WHERE id = g / 2 * 11 AND $where")
		  . pick('', '', ' RETURNING t.*'));
}

sub _alter
{
	my ($table, $scope) = @_;
	my $others = $table->{others};

	return _on_both(
		'ALTER TABLE @t ' . weighted(
			3 => sub {
				my $column = $table->new_column(any_type);

				push @$others, $column;
				return 'ADD ' . $table->definition($column)
				  . (chance(0.7) ? ' DEFAULT ' . quote(pick(@{ $column->{edges} })) : '');
			},
			1 * (@$others > 2) => sub { 'DROP ' . splice(@$others, rand @$others, 1)->{name} },
			1 => sub {
				my $column = pick($table->columns);

				return "RENAME $column->{name} TO " . ($column->{name} = 'c' . ++$table->{names});
			}));
}

sub _write
{
	my ($table, $scope) = @_;

	return weighted(
		2 => sub { $table->insert(pick(1, 5, 60, 1024, 1300)) },
		2 => sub { _update($table, $scope) },
		3 => sub { _delete($table, $scope) });
}

# The statements of one random change.
sub change
{
	my ($table) = @_;
	my $scope = CedRandomScope->new($table, infallible => 1, inline => 1);

	return weighted(
		12 => sub { _write($table, $scope) },
		5 => sub { _alter($table, $scope) },
		2 => sub { q{SELECT ced.compact('ours.t')} },
		2 => sub { 'ANALYZE ours.t' },
		3 => sub {
			(   'BEGIN', _write($table, $scope), 'SAVEPOINT s',
				pick(_write($table, $scope), _on_both('TRUNCATE @t'), q{SELECT ced.compact('ours.t')}),
				'ROLLBACK TO s', _write($table, $scope), pick('COMMIT', 'COMMIT', 'ROLLBACK'));
		},
		1 => sub {
			$table->{rows} = 0;
			(_on_both('TRUNCATE @t'), $table->insert(2100));
		});
}

1;
