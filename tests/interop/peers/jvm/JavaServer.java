import io.modelcontextprotocol.json.McpJsonDefaults;
import io.modelcontextprotocol.server.McpServer;
import io.modelcontextprotocol.server.transport.HttpServletSseServerTransportProvider;
import io.modelcontextprotocol.server.transport.HttpServletStreamableServerTransportProvider;
import io.modelcontextprotocol.server.transport.StdioServerTransportProvider;
import io.modelcontextprotocol.spec.McpSchema.CallToolResult;
import io.modelcontextprotocol.spec.McpSchema.ElicitRequest;
import io.modelcontextprotocol.spec.McpSchema.Tool;
import jakarta.servlet.Servlet;
import java.util.List;
import java.util.Map;
import org.apache.catalina.startup.Tomcat;

/** A server on the Java SDK. See ../README.md. */
public class JavaServer {
  static final Map<String, Object> INTEGER = Map.of("type", "integer");
  static final Map<String, Object> NO_ARGUMENTS = Map.of("type", "object");

  static Map<String, Object> schema(Map<String, Object> properties, String... required) {
    return Map.of("type", "object", "properties", properties, "required", List.of(required));
  }

  static CallToolResult text(Object value) {
    return CallToolResult.builder().addTextContent(value.toString()).build();
  }

  static void start(McpServer.SyncSpecification<?> server) {
    var name = schema(Map.of("name", Map.of("type", "string")), "name");
    var question = ElicitRequest.builder("Which service?", name).build();
    server
        .serverInfo("java", "1.0.0")
        .toolCall(
            Tool.builder("add", schema(Map.of("a", INTEGER, "b", INTEGER), "a", "b")).build(),
            (exchange, call) -> text((int) call.arguments().get("a") + (int) call.arguments().get("b")))
        .toolCall(
            Tool.builder("crash", NO_ARGUMENTS).build(),
            (exchange, call) -> {
              throw new IllegalStateException("the disk is full");
            })
        .toolCall(
            Tool.builder("ask", NO_ARGUMENTS).build(),
            (exchange, call) -> text(exchange.createElicitation(question).content().get("name")))
        .build();
  }

  static void serve(Servlet servlet) throws Exception {
    var tomcat = new Tomcat();
    tomcat.setBaseDir(System.getProperty("java.io.tmpdir"));
    tomcat.setPort(0);
    tomcat.getConnector().setProperty("address", "127.0.0.1");
    var wrapper = Tomcat.addServlet(tomcat.addContext("", null), "mcp", servlet);
    wrapper.setAsyncSupported(true);
    wrapper.addMapping("/*");
    tomcat.start();
    System.err.println("Serving http://127.0.0.1:" + tomcat.getConnector().getLocalPort());
    tomcat.getServer().await();
  }

  public static void main(String[] arguments) throws Exception {
    // Over HTTP, when tools run on other threads, a busy machine cuts some replies short, with no proxy in between.
    switch (arguments[0]) {
      case "stdio" -> start(McpServer.sync(new StdioServerTransportProvider(McpJsonDefaults.getMapper())));
      case "sse" -> {
        var transport = HttpServletSseServerTransportProvider.builder().messageEndpoint("/message").build();
        start(McpServer.sync(transport).immediateExecution(true));
        serve(transport);
      }
      default -> {
        var transport = HttpServletStreamableServerTransportProvider.builder().build();
        start(McpServer.sync(transport).immediateExecution(true));
        serve(transport);
      }
    }
  }
}
