package com.shop;

import java.net.InetSocketAddress;
import java.util.concurrent.*;
import javax.servlet.http.*;
import org.eclipse.jetty.server.*;
import org.eclipse.jetty.server.handler.AbstractHandler;

/** A Jetty service whose requests contend for the monitor in reserve. */
public class Stock extends AbstractHandler {
    private final Object shelves = new Object();

    void writeJournal() throws InterruptedException {
        Thread.sleep(100);
    }

    void reserve() throws InterruptedException {
        synchronized (shelves) {
            writeJournal();
        }
    }

    @Override
    public void handle(String path, Request base, HttpServletRequest in, HttpServletResponse out) {
        try {
            if (path.equals("/reserve")) reserve();
            base.setHandled(true);
        } catch (InterruptedException stopped) {
            Thread.currentThread().interrupt();
        }
    }

    static Void sendMail(BlockingQueue<String> mails) throws InterruptedException {
        while (true) System.out.println(mails.take());
    }

    public static void main(String[] arguments) throws Exception {
        BlockingQueue<String> mails = new LinkedBlockingQueue<>();
        ExecutorService senders = Executors.newCachedThreadPool();
        for (int i = 0; i < 8; i++) senders.submit(() -> sendMail(mails));
        Server server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])));
        server.setHandler(new Stock());
        server.start();
        server.join();
    }
}
