import Foundation

/// One quantity, such as `mass_g` or `energy_kcal`, with its 90% interval if the model gives one.
public struct Amount: Equatable, Sendable {
    public let name: String
    public let value: Float
    public let interval: ClosedRange<Float>?
    public let unit: String
}

public struct Estimate: Sendable {
    public let amounts: [Amount]
    /// The likeliest class, if the model has classes.
    public let food: String?
    /// Where the grams are, to stretch over the upright photo, if the model has a map.
    public let heat: Photo?

    public subscript(name: String) -> Amount? { amounts.first { $0.name == name } }
}

public enum Answer: Sendable {
    case estimate(Estimate)
    /// The photo shows no food, or is too unlike those that the model knows.
    case refused
}

/// What a platform does for the estimator. On Apple's, that is `CoreMLEngine`.
public protocol Engine: Sendable {
    var card: Card { get }
    var runtime: String { get }
    /// A photo's file, with enough pixels to be shrunk into the card's image size.
    func decode(_ file: Data) throws -> Photo
    /// The network alone, on RGB bytes. Returns each output's values by its name.
    func run(rgb: [UInt8], frameWidthCm: Float) throws -> [String: [Float]]
}

/// A photo in, a portion out. It is an actor, so its work is never done on the main thread.
public actor PortionEstimator {
    public nonisolated let card: Card
    let engine: any Engine
    let loadMs: Double

    public init(engine: any Engine, loadMs: Double = 0) {
        card = engine.card
        self.engine = engine
        self.loadMs = loadMs
    }

    /// `frameWidthCm` is what the photo's long side spans at the table, or 0 for unknown.
    public func estimate(_ file: Data, frameWidthCm: Float = 0) throws -> Answer {
        try estimate(engine.decode(file), frameWidthCm: frameWidthCm)
    }

    public func estimate(_ photo: Photo, frameWidthCm: Float = 0) throws -> Answer {
        let input = try prepare(photo, frameWidthCm: frameWidthCm)
        let outputs = try run(input)
        func values(_ kind: String, of: String? = nil) -> [Float]? { card.output(kind, of: of).flatMap { outputs[$0.name] } }
        if let refusal = values("refusal"), refusal[0] > 0 { return .refused }
        let amounts = card.outputs.compactMap { port -> Amount? in
            guard port.kind == "amount", let value = outputs[port.name]?[0] else { return nil }
            guard let low = values("lower_bound", of: port.name)?[0], let high = values("upper_bound", of: port.name)?[0] else {
                return Amount(name: port.name, value: value, interval: nil, unit: port.unit)
            }
            return Amount(name: port.name, value: value, interval: low...max(low, high), unit: port.unit)
        }
        let food = zip(card.classes, values("class_scores") ?? []).max { $0.1 < $1.1 }?.0
        var heat: Photo?
        if let grams = values("amount_map"), let columns = card.output("amount_map")?.shape.last {
            heat = heatMap(of: grams, columns: columns, fit: input.fit)
        }
        return .estimate(Estimate(amounts: amounts, food: food, heat: heat))
    }

    /// The model's inputs. Its width spans the black bars too.
    struct Input {
        let fit: Fit
        let rgb: [UInt8]
        let widthCm: Float
    }

    func prepare(_ photo: Photo, frameWidthCm: Float) throws -> Input {
        guard frameWidthCm == 0 || (5...200).contains(frameWidthCm) else {
            throw PortionError("Give the photo's span in cm, from 5 to 200.")
        }
        let fit = Fit(photo.size, into: card.imageSize)
        return Input(fit: fit, rgb: fit.apply(to: photo.rgba), widthCm: frameWidthCm * Float(fit.frame.width) / Float(fit.width))
    }

    func run(_ input: Input) throws -> [String: [Float]] {
        let outputs = try engine.run(rgb: input.rgb, frameWidthCm: input.widthCm)
        guard card.outputs.allSatisfy({ outputs[$0.name]?.count == $0.shape.reduce(1, *) }) else {
            throw PortionError("The model did not give the outputs that its card lists.")
        }
        guard outputs.values.joined().allSatisfy(\.isFinite) else {
            throw PortionError("The model's answer is not a finite number on \(engine.runtime).")
        }
        return outputs
    }
}
