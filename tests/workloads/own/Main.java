// `checkout` spends its time in a dependency, which spends it in the JDK.
package com.shop.web;

public class Main {
    static int checkout(int orders) {
        return org.books.Ledger.balance(orders) + 1;
    }

    public static void main(String[] arguments) {
        long end = System.nanoTime() + (long) (1e9 * Double.parseDouble(arguments[0])), sum = 0;
        while (System.nanoTime() < end) sum += checkout(5000);
        System.exit(sum == 0 ? 1 : 0);
    }
}
