// Command go drives one of the Go clients through weir.
//
// Arguments: the case, which is also the table's name, and weir's address.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
)

const (
	database     = "clients"
	user         = "sink"
	password     = "sink-secret"
	batchRows    = 100
	distinctRows = 400
	unknownTable = 60
)

type payment struct {
	ID       uint32
	Name     string
	Cents    int64
	Currency string
	At       time.Time
	Note     *string
	Tags     []string
}

func paymentOf(id int) payment {
	row := payment{
		ID:       uint32(id),
		Name:     fmt.Sprintf("it's \"é\"\t\\%d", id),
		Cents:    int64(100*id + 25),
		Currency: "EUR",
		At:       time.Unix(int64(1767225600+id), 0).UTC(),
		Tags:     []string{"a", fmt.Sprint(id)},
	}
	if id%2 == 1 {
		odd := "odd"
		row.Note = &odd
	}
	return row
}

func batchOf(number int) (rows []payment) {
	for id := range batchRows {
		rows = append(rows, paymentOf(number*batchRows+id))
	}
	return rows
}

// A client is a connection that has finished its start-up.
type client interface {
	insert(ctx context.Context, table string, rows []payment) error
	strings(ctx context.Context, query string) ([]string, error)
	// code is ClickHouse's error code as the library reports it, or 0.
	code(err error) int
}

func connect(ctx context.Context, name, address string) (client, error) {
	switch name {
	case "clickhouse_go_native":
		return openClickhouseGo(ctx, address, clickhouse.Native)
	case "clickhouse_go_http":
		return openClickhouseGo(ctx, address, clickhouse.HTTP)
	case "ch_go":
		return openChGo(ctx, address)
	}
	return nil, fmt.Errorf("no case is named %q", name)
}

func run(ctx context.Context, table, address string) error {
	conn, err := connect(ctx, table, address)
	if err != nil {
		return fmt.Errorf("start-up: %w", err)
	}
	for _, number := range []int{0, 1, 2, 3, 0} {
		if err := conn.insert(ctx, table, batchOf(number)); err != nil {
			return fmt.Errorf("batch %d: %w", number, err)
		}
	}
	if err := conn.insert(ctx, "missing", batchOf(0)); conn.code(err) != unknownTable {
		return fmt.Errorf("an INSERT into a missing table gave: %v", err)
	}
	names, err := conn.strings(ctx, "SELECT name FROM "+table+" ORDER BY id")
	if err != nil {
		return fmt.Errorf("query: %w", err)
	}
	var sent []string
	for id := range distinctRows {
		sent = append(sent, paymentOf(id).Name)
	}
	if !slices.Equal(names, sent) {
		return fmt.Errorf("the query gave other names than were sent: %q", names)
	}
	return nil
}

func main() {
	if err := run(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}
