import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Timestamp;
import java.time.OffsetDateTime;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.regex.Pattern;

/** Uses a table through the JDBC driver.  Prints a line for each check. */
public class WithJdbc {
    static final OffsetDateTime START = OffsetDateTime.parse("2025-01-01T01:00:00Z");
    static final Pattern NOT_PUSHED = Pattern.compile("^\\s*Filter:|Cloud Chunks: 0", Pattern.MULTILINE);

    static Connection connection;

    static void check(boolean passed, String name, Object details) {
        System.out.println((passed ? "ok" : "not ok") + " JDBC: " + name);
        if (!passed) {
            System.err.println(name + ": " + details);
        }
    }

    static PreparedStatement prepare(String query, String table, Object... values) throws SQLException {
        PreparedStatement statement = connection.prepareStatement(String.format(query, table));
        for (int i = 0; i < values.length; i++) {
            statement.setObject(i + 1, values[i]);
        }
        return statement;
    }

    static List<String> sortedRows(ResultSet result) throws SQLException {
        List<String> rows = new ArrayList<>();
        while (result.next()) {
            StringBuilder row = new StringBuilder();
            for (int i = 1; i <= result.getMetaData().getColumnCount(); i++) {
                row.append(result.getObject(i)).append('|');
            }
            rows.add(row.toString());
        }
        Collections.sort(rows);
        return rows;
    }

    /** From its fifth run on, the driver uses a named statement and binary values. */
    static void checkQuery(String name, String query, Object... values) throws SQLException {
        List<String> expected = sortedRows(prepare(query, "readings_heap", values).executeQuery());
        PreparedStatement statement = prepare(query, "readings", values);
        boolean same = !expected.isEmpty();
        for (int run = 0; run < 7; run++) {
            same &= sortedRows(statement.executeQuery()).equals(expected);
        }
        check(same, name + ": same answer", expected);

        // auto_explain reports a plan when its portal closes, which here is at the end of the run.
        String plan = statement.getWarnings().getMessage();
        check(plan.contains("Pushed Aggregates") && plan.contains("$1") && !NOT_PUSHED.matcher(plan).find(),
              name + ": the generic plan is pushed down", plan);
    }

    static void checkFetchSize() throws SQLException {
        String query = "SELECT * FROM %s WHERE rpm < ?";
        Statement other = connection.createStatement();
        connection.setAutoCommit(false);
        PreparedStatement statement = prepare(query, "readings", 300);
        statement.setFetchSize(100);
        ResultSet suspended = statement.executeQuery();
        List<String> activity = sortedRows(other.executeQuery("SELECT tier FROM ced.activity WHERE job = 'scan'"));
        check(activity.equals(List.of("cloud|")), "a fetch size suspends the scan on the cloud", activity);
        check(sortedRows(suspended).equals(sortedRows(prepare(query, "readings_heap", 300).executeQuery())),
              "and it resumes with the right rows", "");
        connection.setAutoCommit(true);
    }

    static List<String> insertBatch(String table) throws SQLException {
        PreparedStatement insert = connection.prepareStatement(
            "INSERT INTO " + table + " (time, device, temp) VALUES (?, ?, ?)", Statement.RETURN_GENERATED_KEYS);
        for (int i = 0; i < 200; i++) {
            insert.setObject(1, START.plusDays(1).plusSeconds(i));
            insert.setString(2, "java");
            insert.setDouble(3, i / 2.0);
            insert.addBatch();
        }
        insert.executeBatch();
        List<String> rows = sortedRows(insert.getGeneratedKeys());
        rows.addAll(sortedRows(prepare("SELECT * FROM %s WHERE device = ?", table, "java").executeQuery()));
        return rows;
    }

    public static void main(String[] arguments) throws SQLException {
        connection = DriverManager.getConnection(arguments[0] + "?reWriteBatchedInserts=true", arguments[1], "");
        connection.createStatement().execute(
            "SET auto_explain.log_min_duration = 0; SET ced.placement = cloud; SET plan_cache_mode = force_generic_plan");

        String total = "SELECT count(*), sum(temp) FROM %s WHERE ";
        checkQuery("strings", total + "device IN (?, ?) OR device LIKE ?", "press-1", "press-2", "%-4");
        checkQuery("times", total + "time >= ? AND time < ?", START, Timestamp.from(START.plusHours(3).toInstant()));
        checkQuery("numbers", total + "rpm > ? AND temp < ? AND temp > ?", 5L, 50, 2.5f);
        checkQuery("window", "SELECT date_trunc(?, time), device, max(temp) FROM %s GROUP BY 1, 2", "hour");
        checkFetchSize();

        List<String> inserted = insertBatch("readings");
        check(inserted.size() == 400 && inserted.equals(insertBatch("readings_heap")),
              "a batch returns and stores the heap's rows", inserted.size());
    }
}
